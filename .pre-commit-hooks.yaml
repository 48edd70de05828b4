- id: convctl-lint
  name: convctl lint
  description: Checks every conversion config in the repository against its CRD or XRD.
  language: script
  entry: convctl/run lint
  files: '\.(ya?ml|json)$'
  # A config is checked against its target, whichever of the two has changed.
  pass_filenames: false
