"""What the backends for Solr, PostgreSQL and OpenSearch share."""
