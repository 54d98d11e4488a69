<?xml version="1.0" encoding="UTF-8"?>
<config>
  <luceneMatchVersion>10.3</luceneMatchVersion>
  <schemaFactory class="ClassicIndexSchemaFactory"/>
  <codecFactory class="solr.SchemaCodecFactory"/>

  <updateHandler class="solr.DirectUpdateHandler2">
    <updateLog/>
    <!-- By count and not by time, so that replicas cut their segments alike. -->
    <autoCommit>
      <maxDocs>50000</maxDocs>
      <openSearcher>false</openSearcher>
    </autoCommit>
  </updateHandler>

  <query>
    <filterCache size="64" autowarmCount="0"/>
    <enableLazyFieldLoading>true</enableLazyFieldLoading>
  </query>

  <requestHandler name="/select" class="solr.SearchHandler">
    <lst name="defaults">
      <str name="echoParams">none</str>
    </lst>
  </requestHandler>
</config>
