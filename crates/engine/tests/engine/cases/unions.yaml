# BranchMap.

- name: a branch is renamed with its discriminator, and the union's other fields are copied
  hub: {store: {type: string, s3: {bucket: string}, gcs: {bucket: string}, retries: integer}}
  spoke: {store: {type: string, aws: {name: string}, google: {bucket: string}, retries: integer}}
  rules:
    - branchMap:
        hubPath: spec.store
        spokePath: spec.store
        discriminator: type
        branches:
          - {hubBranch: s3, spokeBranch: aws, spokeDiscriminatorValue: AWS, rules: [{renames: {bucket: name}}]}
          - {hubBranch: gcs, spokeBranch: google}
  lossless: [true, true]
  both:
    - [{store: {type: s3, s3: {bucket: b}, retries: 1}}, {store: {type: AWS, aws: {name: b}, retries: 1}}]
    - [{store: {gcs: {bucket: b}}}, {store: {google: {bucket: b}}}]
    # Server-side apply sends such parts.
    - [{store: {type: gcs}}, {store: {type: google}}]
    - [{store: {retries: 1}}, {store: {retries: 1}}]
    - [{store: {type: disk}}, {store: {type: disk}}]
  down:
    - [{store: {s3: {}, gcs: {}}}, only one of spec.store.gcs and spec.store.s3 may be set]
    - [{store: {type: AWS}}, a value of the other version]

- name: two branches that share one are lossy, and the discriminator tells them apart
  hub: {u: {type: string, a: string, b: string}}
  spoke: {v: {type: string, c: string}}
  rules:
    - acknowledgeLossy: true
      branchMap:
        hubPath: spec.u
        spokePath: spec.v
        discriminator: type
        branches:
          - {hubBranch: a, spokeBranch: c, spokeDiscriminatorValue: first}
          - {hubBranch: b, spokeBranch: c, spokeDiscriminatorValue: second}
  lossless: [false, true]
  both: [[{u: {type: b, b: x}}, {v: {type: second, c: x}}], [{u: {a: x}}, {v: {c: x}}]]

- name: a branch that is not listed is uncovered
  hub: {u: {a: string, b: string}}
  spoke: {u: {c: string}}
  rules: [{branchMap: {hubPath: spec.u, spokePath: spec.u, branches: [{hubBranch: a, spokeBranch: c}]}}]
  errors: [UncoveredField]

- name: a branch must be declared
  hub: {u: {a: string}}
  spoke: {u: {a: string}}
  rules: [{branchMap: {hubPath: spec.u, spokePath: spec.u, branches: [{hubBranch: a, spokeBranch: z}]}}]
  errors: [UnknownPath]
