# A row for each <image> and <track>.
tables:
  - name: roots
    xml_path: /files
    levels: [root]
    fields:
      - {name: between, xml_path: /files, data_type: Utf8, nullable: true}
  - name: images
    xml_path: /files/annotations
    levels: [root, image]
    fields:
      - {name: file, xml_path: /files/annotations/image/@name, data_type: Utf8, nullable: true}
      - {name: width, xml_path: /files/annotations/image/@width, data_type: Utf8, nullable: true}
      - {name: height, xml_path: /files/annotations/image/@height, data_type: Utf8, nullable: true}
      - {name: track, xml_path: /files/annotations/track/@label, data_type: Utf8, nullable: true}
