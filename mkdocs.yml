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
            filters: # The second line's names serve only the package's own modules.
              - "!^_"
              - "!^(accepts|comparison|detach|from_saved|kind|record|records|refit|selection_training|training)$"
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
  - Start:
      - Overview: index.md
      - Tutorial: tutorial.md
      - From R: from-r.md
  - How to model:
      - Counts, classes and other responses: families.md
      - Survival times: survival.md
      - Many variables: wide.md
      - A treatment's effect: treatment.md
      - A curve for each group: groups.md
      - Interactions: interactions.md
      - Clusters and random effects: mixed.md
      - Curves of a known shape: shapes.md
      - Data larger than memory: dask.md
  - How to use a fit:
      - Check it: checking.md
      - Get effects, ratios and contrasts: effects.md
      - Validate it: validation.md
      - Plot it: plots.md
      - Report and save it: reports.md
      - Hand it over as SQL or a table: handover.md
      - Use it in scikit-learn or statsmodels: ecosystem.md
  - Methods:
      - Sparse additive models: spam.md
      - The default fit and lambda: tuning.md
      - Bands and tests: inference.md
      - Kernel models (RKHS): rkhs.md
      - Several responses (CRAM): cram.md
      - Two sets of variables (CCA): cca.md
      - Graphs: graphs.md
      - Principal components: pca.md
  - Reference:
      - Formulas: formulas.md
      - Smoothers: smoothers.md
      - Data: data.md
      - Limits: limits.md
      - Performance: performance.md
  - API:
      - SpAM: api/spam.md
      - Mixed, survival and class results: api/variants.md
      - RKHS: api/rkhs.md
      - CRAM: api/cram.md
      - CCA: api/cca.md
      - Graphs: api/graph.md
      - Principal components: api/pca.md
      - Everything else: api/other.md
