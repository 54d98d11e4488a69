// A search client for InstantSearch.js, for a page on any site that --allow-origin names.
//
// An index's name may end in a sort, as "shop:-price,title" does. Whatever else is given to
// `searchClient`, such as `where` or `distinct`, is sent with every search.

const SERVER = new URL(".", import.meta.url);
const MOST_HITS = 1000;
const UNSUPPORTED = ["filters", "tagFilters", "optionalFilters", "aroundLatLng", "insideBoundingBox"];
// InstantSearch escapes a text that has these tags. With any others, it takes the text for HTML.
const [OPEN, CLOSE] = ["__ais-highlight__", "__/ais-highlight__"];

export function searchClient({ token, ...options } = {}) {
  async function post({ indexName, params = {} }, more) {
    const refused = UNSUPPORTED.find((name) => params[name]?.length);
    if (refused) throw new Error(`hdilr does not take “${refused}”; use facetFilters, numericFilters or where.`);
    const sort = indexName.split(":")[1]?.split(",");
    const body = { prefix: true, log: false, ...options, query: params.query ?? "", count: true, refine: filterOf(params), sort, ...more };
    const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
    const response = await fetch(new URL("search", SERVER), { method: "POST", headers, body: JSON.stringify(body) });
    if (response.ok) return response.json();
    const { detail } = await response.json().catch(() => ({}));
    throw new Error(detail ?? `The search server answered with error ${response.status}.`);
  }

  async function search(request) {
    const { query = "", page = 0, hitsPerPage = 20, facets = [], maxValuesPerFacet = 10 } = request.params ?? {};
    const [started, size] = [performance.now(), Math.min(hitsPerPage, MOST_HITS)];
    const answer = await post(request, { k: size || 1, offset: page * size, facets: [facets].flat(), facet_limit: maxValuesPerFacet, ...(!size && { log: false }) });
    return {
      // The widgets page through the total, so the related hits that follow it are left out.
      hits: answer.hits.filter(({ related }) => size && !related).map((hit) => asRecord(hit, request.params ?? {})),
      nbHits: answer.total,
      nbPages: size ? Math.ceil(answer.total / size) : 0,
      facets: answer.facets ?? {},
      facets_stats: Object.fromEntries(Object.entries(answer.ranges ?? {}).map(([name, [min, max]]) => [name, { min, max }])),
      exhaustiveNbHits: true,
      exhaustiveFacetsCount: true,
      processingTimeMS: Math.round(performance.now() - started),
      index: request.indexName,
      queryID: answer.query_id,
      params: "",
      query,
      page,
      hitsPerPage: size,
    };
  }

  async function searchFacet(request) {
    const { facetName, facetQuery, maxFacetHits = 10 } = request.params;
    const { facets } = await post(request, { k: 1, log: false, facets: [facetName], facet_query: facetQuery, facet_limit: maxFacetHits });
    const values = Object.entries(facets[facetName]).sort((a, b) => b[1] - a[1]);
    return { facetHits: values.map(([value, count]) => ({ value, count, highlighted: marked(value, [], request.params).value })), exhaustiveFacetsCount: true };
  }

  return {
    search: async (requests) => ({ results: await Promise.all(requests.map(search)) }),
    searchForFacetValues: (requests) => Promise.all(requests.map(searchFacet)),
  };
}

// Both kinds of filter are a list of tests that must all hold, and a list within it is a choice.
function filterOf({ facetFilters = [], numericFilters = [] }) {
  const clauses = [...[facetFilters].flat().map((each) => anyOf(each, facetTest)), ...[numericFilters].flat().map((each) => anyOf(each, numericTest))];
  return clauses.length ? { $and: clauses } : undefined;
}

function anyOf(choice, read) {
  const tests = [choice].flat().map(read);
  const [[name]] = tests;
  if (tests.every(([field, test]) => field === name && typeof test === "string")) return { [name]: tests.map(([, value]) => value) };
  const filters = tests.map(([field, test]) => ({ [field]: test }));
  return filters.length > 1 ? { $or: filters } : filters[0];
}

function facetTest(text) {
  const [, name, value] = text.match(/^(.*?):([^]*)$/);
  return [name, value.startsWith("-") ? { "!=": value.slice(1) } : value.replace(/^\\-/, "-")];
}

function numericTest(text) {
  const [, name, operator, figure] = text.match(/^(.*?)\s*(<=|>=|!=|<|>|=)(.*)$/);
  const value = Number(figure);
  return [name, operator === "=" ? { ">=": value, "<=": value } : { [operator]: value }];
}

function asRecord({ metadata, marks, title_marks: titleMarks = [], ...hit }, params) {
  const plain = (value) => (Array.isArray(value) ? value.map(plain) : marked(String(value ?? ""), [], params));
  const [title, snippet] = [marked(hit.title, titleMarks, params), marked(hit.snippet, marks, params)];
  const fields = Object.fromEntries(Object.entries(metadata).map(([name, value]) => [name, plain(value)]));
  return { ...metadata, ...hit, objectID: hit.id, _highlightResult: { ...fields, title, snippet }, _snippetResult: { snippet } };
}

// The marks count code points.
function marked(text, marks, { highlightPreTag: open = OPEN, highlightPostTag: close = CLOSE }) {
  const letters = Array.from(text, (letter) => (open !== OPEN && /[&<>"']/.test(letter) ? `&#${letter.codePointAt(0)};` : letter));
  const matchedWords = marks.map(([start, end]) => letters.slice(start, end).join(""));
  for (const [start, end] of marks) {
    letters[start] = open + letters[start];
    letters[end - 1] += close;
  }
  return { value: letters.join(""), matchLevel: marks.length ? "full" : "none", matchedWords };
}
