# Tells kustomize to rename the Job as it renames the ConfigMap of the same name.
nameReference:
  - kind: ConfigMap
    fieldSpecs: [{ kind: Job, path: metadata/name }]
