# A row for each <attribute> of a box or a polygon.
tables:
  - name: images
    xml_path: /files/annotations
    levels: [image]
    fields: []
  - name: shapes
    xml_path: /files/annotations/image
    levels: [image, shape]
    fields: []
  - name: box_attributes
    xml_path: /files/annotations/image/box
    levels: [image, shape, attribute]
    fields:
      - {name: name, xml_path: /files/annotations/image/box/attribute/@name, data_type: Utf8, nullable: true}
      - {name: value, xml_path: /files/annotations/image/box/attribute, data_type: Utf8, nullable: true}
  - name: polygon_attributes
    xml_path: /files/annotations/image/polygon
    levels: [image, shape, attribute]
    fields:
      - {name: name, xml_path: /files/annotations/image/polygon/attribute/@name, data_type: Utf8, nullable: true}
      - {name: value, xml_path: /files/annotations/image/polygon/attribute, data_type: Utf8, nullable: true}
