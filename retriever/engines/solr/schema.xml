<?xml version="1.0" encoding="UTF-8"?>
<!-- A Solr document is a passage. schema.py fills in the names that start with a dollar sign. -->
<schema name="hdilr" version="1.7">
  <fieldType name="string" class="solr.StrField" docValues="false" stored="false"/>
  <fieldType name="boolean" class="solr.BoolField" docValues="false" stored="false"/>
  <fieldType name="double" class="solr.DoublePointField" docValues="false" stored="false"/>
  <fieldType name="long" class="solr.LongPointField" indexed="false" stored="false"/>
  <fieldType name="kept" class="solr.StrField" docValues="false" indexed="false"/>
  <fieldType name="bytes" class="solr.BinaryField" docValues="true" indexed="false" stored="false"/>
  <fieldType name="vector" class="solr.DenseVectorField" stored="false"
             vectorDimension="$dimension" similarityFunction="dot_product"/>

  <!-- "stem|weight ...", scored as the query's boost times that weight and nothing else. -->
  <fieldType name="weights" class="solr.TextField" stored="false"
             omitNorms="true" omitPositions="true">
    <analyzer type="index">
      <tokenizer name="whitespace" maxTokenLen="1024"/>
      <filter name="delimitedTermFrequency"/>
    </analyzer>
    <analyzer type="query">
      <tokenizer name="keyword"/>
    </analyzer>
    <similarity class="solr.RawTFSimilarityFactory"/>
  </fieldType>

  <uniqueKey>key</uniqueKey>
  <field name="key" type="string" docValues="true" stored="true" required="true"/>
  <field name="_version_" type="long"/>
  <field name="document" type="string"/>
  <field name="id" type="kept" docValues="true" stored="false"/>
  <field name="start" type="long"/>
  <field name="end" type="long"/>
  <field name="norm" type="double" indexed="false" docValues="true"/>
  <field name="empty" type="boolean"/>

  <!-- These two are named after the model, so a request made with another model fails. -->
  <field name="$terms" type="weights"/>
  <field name="$factors" type="vector"/>
  <field name="feedback" type="bytes"/>
  <field name="evidence" type="bytes"/>

  <!-- For filters. -->
  <field name="values" type="string" multiValued="true"/>
  <dynamicField name="number_*" type="double" multiValued="true"/>
  <dynamicField name="time_*" type="double" multiValued="true"/>

  <!-- Only a document's first passage has these. -->
  <field name="passages" type="long"/>
  <field name="streamed" type="boolean"/>
  <field name="title" type="kept"/>
  <field name="text" type="kept"/>
  <field name="details" type="kept"/>
</schema>
