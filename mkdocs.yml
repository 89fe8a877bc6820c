site_name: plainnet
site_description: Multilayer perceptrons and linear models for tables, text and images, fast on a plain CPU
exclude_docs: "*.py*"
theme:
  name: material
  font: false # no request to another site
  features: [content.code.copy, navigation.sections, navigation.footer, toc.integrate]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default, primary: white }
    - { media: "(prefers-color-scheme: dark)", scheme: slate, primary: black }
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
markdown_extensions:
  - pymdownx.superfences
  - def_list
  - attr_list
  - toc: { permalink: true }
hooks: [docs/generate.py]
nav:
  - plainnet: index.md
  - Ten-minute tutorial: tutorial.md
  - How do I:
      - Move from scikit-learn: scikit-learn.md
      - Find a rare class: rare-classes.md
      - Predict counts and amounts: counts.md
      - Forecast the next weeks: forecasts.md
      - Predict later dates: later-dates.md
      - Learn from few labels: few-labels.md
      - Predict several things: several-targets.md
      - Keep a prediction monotonic: constraints.md
      - Make a scorecard: additive.md
      - Get intervals and honest scores: decisions.md
      - Judge a model: evaluating.md
      - See what a model has learnt: report.md
      - Act on a prediction: deciding.md
      - Write up a regression: linear.md
      - Tell if another model is better: compare.md
      - Train on big files: scale.md
      - Deploy a model: deploying.md
      - Let someone try a model: trying.md
      - Notice drift: drift.md
      - Know what a model gives away: privacy.md
  - How it works:
      - Data: data.md
      - The MLP: mlp.md
      - Tables and the blend: tables.md
      - Text: text.md
      - Images: images.md
      - Pretrained encoders: pretrained.md
      - The command line: cli.md
      - ONNX: onnx.md
      - GPUs and PyTorch: gpu.md
  - Learn:
      - From a line to backpropagation: learn.md
      - Reference experiments: experiments.md
  - Tiếng Việt:
      - Hướng dẫn mười phút: vi/tutorial.md
      - Từ đường thẳng đến lan truyền ngược: vi/learn.md
  - Reference:
      - Splits: reference/splits.md
      - Training: reference/training.md
      - Evaluation: reference/evaluation.md
      - Reports and contributions: reference/reports.md
      - Tests of drift: reference/drift.md
      - Decisions, sets and vectors: reference/deciding.md
      - The forecaster: reference/forecaster.md
      - Series under time_by: reference/series.md
      - Linear models: reference/linear.md
      - Additive models: reference/additive.md
      - Rivals: reference/rivals.md
      - Streams, checkpoints and ranks: reference/streams.md
      - What a model file holds: reference/privacy.md
      - scikit-learn's parameters: reference/scikit-learn.md
      - Python: reference/python.md
      - Commands: reference/commands.md
      - Figures: benchmarks.md
      - Changelog: changelog.md
  - Development:
      - Contributing: contributing.md
      - Architecture: architecture.md
