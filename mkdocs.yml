site_name: statusor
theme:
  font: false
  features: [content.code.copy]
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - pymdownx.snippets:
      check_paths: true
  - toc:
      permalink: true
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., integrations]
          options:
            heading_level: 2
            members_order: __all__
            separate_signature: true
            show_attribute_values: false
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            merge_init_into_class: true
            filters: ["!^_"]
nav:
  - Tutorial: index.md
  - Errors: errors.md
  - Choosing a code: codes.md
  - Propagation: propagation.md
  - The boundary: boundary.md
  - Recipes: recipes.md
  - Migrating: migration.md
  - Static checks: static-checks.md
  - The runtime: runtime.md
  - Devices: devices.md
  - Snapshots: snapshots.md
  - Many ranks: ranks.md
  - gRPC: grpc.md
  - HTTP: http.md
  - Dask: dask.md
  - Performance: performance.md
  - Design: design.md
  - API reference: api.md
