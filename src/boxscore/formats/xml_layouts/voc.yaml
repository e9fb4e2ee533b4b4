# A row for each <filename>, <size> and <object>. Paths are exact, so the name and box of a <part> are passed over.
# Some tools leave out <size> or <bndbox>, and write what they hold bare.
tables:
  - name: roots
    xml_path: /files
    levels: [image]
    fields:
      - {name: between, xml_path: /files, data_type: Utf8, nullable: true}
  - name: children
    xml_path: /files/annotation
    levels: [image, child]
    fields:
      - {name: file, xml_path: /files/annotation/filename, data_type: Utf8, nullable: true}
      - {name: width, xml_path: /files/annotation/size/width, data_type: Utf8, nullable: true}
      - {name: height, xml_path: /files/annotation/size/height, data_type: Utf8, nullable: true}
      - {name: bare_width, xml_path: /files/annotation/width, data_type: Utf8, nullable: true}
      - {name: bare_height, xml_path: /files/annotation/height, data_type: Utf8, nullable: true}
      - {name: object, xml_path: /files/annotation/object, data_type: Utf8, nullable: true}
      - {name: xmin, xml_path: /files/annotation/object/bndbox/xmin, data_type: Utf8, nullable: true}
      - {name: ymin, xml_path: /files/annotation/object/bndbox/ymin, data_type: Utf8, nullable: true}
      - {name: xmax, xml_path: /files/annotation/object/bndbox/xmax, data_type: Utf8, nullable: true}
      - {name: ymax, xml_path: /files/annotation/object/bndbox/ymax, data_type: Utf8, nullable: true}
      - {name: bare_xmin, xml_path: /files/annotation/object/xmin, data_type: Utf8, nullable: true}
      - {name: bare_ymin, xml_path: /files/annotation/object/ymin, data_type: Utf8, nullable: true}
      - {name: bare_xmax, xml_path: /files/annotation/object/xmax, data_type: Utf8, nullable: true}
      - {name: bare_ymax, xml_path: /files/annotation/object/ymax, data_type: Utf8, nullable: true}
      - {name: label, xml_path: /files/annotation/object/name, data_type: Utf8, nullable: true}
      - {name: difficult, xml_path: /files/annotation/object/difficult, data_type: Utf8, nullable: true}
      - {name: truncated, xml_path: /files/annotation/object/truncated, data_type: Utf8, nullable: true}
      - {name: occluded, xml_path: /files/annotation/object/occluded, data_type: Utf8, nullable: true}
      - {name: pose, xml_path: /files/annotation/object/pose, data_type: Utf8, nullable: true}
      - {name: score, xml_path: /files/annotation/object/score, data_type: Utf8, nullable: true}
      - {name: confidence, xml_path: /files/annotation/object/confidence, data_type: Utf8, nullable: true}
