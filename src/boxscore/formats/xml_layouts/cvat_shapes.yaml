# A row for each shape that encloses something.
tables:
  - name: images
    xml_path: /files/annotations
    levels: [image]
    fields: []
  - name: shapes
    xml_path: /files/annotations/image
    levels: [image, shape]
    fields:
      - {name: label, xml_path: /files/annotations/image/box/@label, data_type: Utf8, nullable: true}
      - {name: xtl, xml_path: /files/annotations/image/box/@xtl, data_type: Utf8, nullable: true}
      - {name: ytl, xml_path: /files/annotations/image/box/@ytl, data_type: Utf8, nullable: true}
      - {name: xbr, xml_path: /files/annotations/image/box/@xbr, data_type: Utf8, nullable: true}
      - {name: ybr, xml_path: /files/annotations/image/box/@ybr, data_type: Utf8, nullable: true}
      - {name: occluded, xml_path: /files/annotations/image/box/@occluded, data_type: Utf8, nullable: true}
      - {name: rotation, xml_path: /files/annotations/image/box/@rotation, data_type: Utf8, nullable: true}
      - {name: polygon_label, xml_path: /files/annotations/image/polygon/@label, data_type: Utf8, nullable: true}
      - {name: polygon_occluded, xml_path: /files/annotations/image/polygon/@occluded, data_type: Utf8, nullable: true}
      - {name: points, xml_path: /files/annotations/image/polygon/@points, data_type: Utf8, nullable: true}
      - {name: mask, xml_path: /files/annotations/image/mask/@label, data_type: Utf8, nullable: true}
      - {name: ellipse, xml_path: /files/annotations/image/ellipse/@label, data_type: Utf8, nullable: true}
      - {name: cuboid, xml_path: /files/annotations/image/cuboid/@label, data_type: Utf8, nullable: true}
