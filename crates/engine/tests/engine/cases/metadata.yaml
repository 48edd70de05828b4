# Labels and annotations whose keys are computed, whose presence is the value, or that are filled.

- name: presence means true
  hub: {locked: boolean}
  spoke: {}
  rules: [{toAnnotation: {hubPath: spec.locked, key: locked, serialization: Presence, restoreOnReverse: true}, acknowledgeLossy: true}]
  both: [[{locked: true}, {$annotations: {locked: "true"}}]]
  up: [[{$annotations: {locked: "false"}}, {locked: true}]]
  down: [[{locked: false}, {$none: true}]]

- name: Fill makes the map of a label or an annotation
  hub: {}
  spoke: {}
  rules: [{fill: {paths: [metadata.labels.tier, metadata.annotations.by], existsOn: Spoke, value: a}, acknowledgeLossy: true}]
  warnings: [InjectedValue]
  down: [[{$none: true}, {$labels: {tier: a}, $annotations: {by: a}}]]

- name: a key from the item's position, and a joined list
  hub: {owners: [{name: string, roles: [string]}]}
  spoke: {owners: [{name: string}]}
  rules:
    - acknowledgeLossy: true
      itemMetadata: {existsOn: Hub, path: "spec.owners[].roles", annotation: "roles.test/{{.index}}", separator: ","}
  both:
    - - {owners: [{name: a}, {name: b, roles: [x, z]}], $annotations: {other: o}}
      - {owners: [{name: a}, {name: b}], $annotations: {other: o, roles.test/1: "x,z"}}
    - [{owners: [], $annotations: {roles.test/7: x}}, {owners: [], $annotations: {roles.test/7: x}}]
  down:
    - [{owners: [{name: a}], $annotations: {roles.test/0: stale}}, {owners: [{name: a}]}]
    - [{owners: [{roles: ["a,b"]}]}, "spec.owners[0].roles: an item is empty or holds the separator"]

- name: a key from the item's fields, in a list that another rule moves
  hub: {users: [{kind: string, login: string}]}
  spoke: {owners: [{kind: string, name: string, quota: {cores: integer}}]}
  rules:
    - forEach: {hubItemsPath: spec.users, spokeItemsPath: spec.owners, rules: [{renames: {login: name}}]}
    - acknowledgeLossy: true
      itemMetadata: {existsOn: Spoke, path: "spec.owners[].quota.cores", label: "{{.kind}}.{{.name}}", lowerCase: true}
  both:
    - - {users: [{kind: User, login: Ann}, {login: bo}], $labels: {user.ann: "4"}}
      - {owners: [{kind: User, name: Ann, quota: {cores: 4}}, {name: bo}]}
  up:
    - [{owners: [{kind: U, name: a, quota: {cores: 1}}, {kind: U, name: A, quota: {cores: 2}}]}, two items have the same key]
    - [{owners: [{kind: U, name: a@b, quota: {cores: 1}}]}, not valid as a label]
    - [{owners: [{name: a, quota: {cores: 1}}]}, the template failed]

- name: ItemMetadata needs a field of a list's items, and one key
  hub: {a: string, b: [{c: string}]}
  spoke: {a: string, b: [{c: string}]}
  rules: [{itemMetadata: {existsOn: Hub, path: spec.a, annotation: k}}]
  errors: [UnknownPath]
