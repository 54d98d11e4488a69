"""Collections that are published to Solr, OpenSearch or PostgreSQL."""
