"""The learned ranking inside SolrCloud, with no plugin."""

from retriever.integrations.solr.facade import SolrRetriever
from retriever.integrations.solr.publishing import publish

__all__ = ["SolrRetriever", "publish"]
