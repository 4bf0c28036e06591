name: stbridge-peers
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.13 # pybanksy accepts no later one
  - pip
  - pip:
      - flashdeconv
      - flashs
      - pybanksy
      - rctd-py
      - scbsp
      - scikit-misc
      - scvi-tools
      - singler
      - spot2vector
      - squidpy
      - stagate-modern
      - tacco
      - torch<2.16 # as in pyproject.toml
