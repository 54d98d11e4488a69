"""The learned ranking inside SolrCloud, with no plugin."""
