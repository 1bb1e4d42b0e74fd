site_name: addmod
site_description: Sparse additive models and their relatives, from a formula and a data frame
exclude_docs: "*.py"
use_directory_urls: false # so that the built site opens without a server

theme:
  name: material
  font: false
  palette:
    primary: white
  features: [content.code.copy, navigation.sections]

validation:
  omitted_files: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_options: {warn_missing_types: false}
            docstring_section_style: list
            filters: ["!^_", "!^kind$"]
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - Quick start: index.md
  - From mgcv, grpreg and huge: from-r.md
  - Input:
      - Formulas: formulas.md
      - Smoothers: smoothers.md
      - Data: data.md
      - Dask: dask.md
  - Methods:
      - SpAM: spam.md
      - RKHS: rkhs.md
      - CRAM: cram.md
      - CCA: cca.md
      - Graphs: graphs.md
      - Choosing lambda: tuning.md
      - Inference: inference.md
  - Output:
      - Plots: plots.md
      - Tables, reports and saving: reports.md
      - scikit-learn and statsmodels: ecosystem.md
  - Performance: performance.md
  - Limits: limits.md
  - API reference:
      - SpAM: api/spam.md
      - RKHS: api/rkhs.md
      - CRAM: api/cram.md
      - CCA: api/cca.md
      - Graphs: api/graph.md
      - Everything else: api/other.md
