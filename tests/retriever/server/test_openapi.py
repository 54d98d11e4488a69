"""Requests generated from the description, sound and unsound, against a running server."""

import os

import pytest
import schemathesis
from hypothesis import given, settings, strategies
from schemathesis import GenerationMode
from schemathesis.checks import CHECKS, load_all_checks

EXAMPLES = int(os.environ.get("HDILR_EXAMPLES", 12))
OPERATIONS = [
    "POST /search",
    "POST /similar",
    "POST /rerank",
    "GET /suggest",
    "POST /suggest",
    "GET /pins",
    "POST /pins",
    "DELETE /pins",
    "POST /documents",
    "GET /documents",
    "DELETE /documents",
    "POST /feedback",
    "GET /feedback",
    "DELETE /feedback",
    "GET /feedback/qrels",
    "GET /feedback/queries",
    "POST /learn",
    "GET /learn",
    "POST /learn/undo",
    "POST /synonyms",
    "GET /queue",
    "POST /queue",
    "DELETE /queue",
    "POST /pool",
    "POST /events",
    "GET /log",
    "GET /log/report",
    "DELETE /log",
    "GET /about",
    "GET /health",
    "GET /fields",
]


@pytest.fixture(scope="module")
def description(shared):
    return schemathesis.openapi.from_dict(shared.http.get("/openapi.json").json())


def test_the_description_is_valid_and_lists_every_operation(description):
    description.validate()
    assert sorted(each.ok().label for each in description.get_all_operations()) == sorted(
        OPERATIONS
    )


@pytest.mark.parametrize("label", OPERATIONS)
def test_generated_requests_get_a_described_answer_and_no_5xx(shared, description, label):
    load_all_checks()
    checks = CHECKS.get_by_names(
        [
            "not_a_server_error",
            "status_code_conformance",
            "content_type_conformance",
            "response_schema_conformance",
        ]
    )
    method, path = label.split()
    operation = description[path][method]
    takes_input = operation.body or operation.query
    modes = list(GenerationMode) if takes_input else [GenerationMode.POSITIVE]

    @settings(max_examples=EXAMPLES if takes_input and path != "/synonyms" else 1)  # It learns.
    @given(strategies.one_of(operation.as_strategy(generation_mode=mode) for mode in modes))
    def check(case):
        case.call_and_validate(base_url=shared.url, checks=checks, timeout=120)

    check()
