# What no conversion webhook can do. Each limit is shown with a hand-written webhook too, under `Plain`, and is warned
# of; where the guard lifts it, that is shown under `Guarded`.

- case: a field is dropped from a manifest while v1 holds it in one atomic value
  versions:
    v1: {cleaning: [{daily: string, weekly: string}, {maxItems: 1}]}
    v2: {cleaning: {daily: string, weekly: string}}
  under: [Twin, Plain, Annotations]
  webhook: wrapping
  rules: [{strategy: ObjectToSingletonArray, objectToSingletonArray: {hubPath: spec.cleaning, spokePath: spec.cleaning}}]
  steps:
    - {warns: "[FoldedFields]", only: [Annotations]}
    # With no manager at v1 it goes.
    - {apply: v2, name: alone, spec: &daily {cleaning: {daily: dawn}}}
    - {apply: v2, name: alone, spec: &weekly {cleaning: {weekly: Friday}}}
    - {reads: v2, name: alone, spec: *weekly}
    - {apply: v2, spec: *daily}
    - {patch: v1, metadata: {labels: {seen: "yes"}}}
    - {apply: v2, spec: *weekly}
    - {reads: v2, spec: *weekly, only: [Twin]}
    - {reads: v2, spec: {cleaning: {daily: dawn, weekly: Friday}}, only: [Plain, Annotations]}

- case: status is replaced at v1 without the annotations
  versions: &pinned {v1: {shelves: integer}, v2: {shelves: integer, pin: string}}
  under: [Plain, Annotations, Guarded]
  webhook: hiding
  steps:
    - {apply: v2, spec: &whole {shelves: 2, pin: "0420"}}
    - {update: v1, metadata: {annotations: null}, status: {health: Sound}}
    - {reads: v2, spec: *whole, status: {health: Sound}}
    - {owns: pipeline, fields: [pin, shelves], only: [Guarded]}
    - {owns: pipeline, fields: [shelves], only: &unguarded [Plain, Annotations]}
    - {apply: v2, spec: {shelves: 2}}
    - {reads: v2, spec: {shelves: 2}, only: [Guarded]}
    - {reads: v2, spec: *whole, only: *unguarded}

- case: kubectl applies an export, and then the manifest
  versions: *pinned
  under: [Plain, Annotations, Guarded]
  webhook: hiding
  steps:
    - {create: v2, spec: *whole}
    - {kubectl: v1, exported: true, spec: {shelves: 3}}
    - {reads: v2, spec: {shelves: 3, pin: "0420"}}
    - {kubectl: v1, spec: {shelves: 4}}
    - {reads: v2, spec: {shelves: 4, pin: "0420"}, only: [Guarded]}
    - {reads: v2, spec: {shelves: 4}, only: *unguarded}

# The webhook changes an annotation in all that it converts, so none of its work is stored by these writes.
- case: writes at the stored version pass no conversion
  versions:
    v1: {grants: [{door: integer}], alarm: {armed: boolean}}
    v2: {grants: [{door: integer, team: string}], alarm: {armed: boolean, phone: string}}
  stored: [v1]
  under: *unguarded
  webhook: numbering
  steps:
    - {warns: "[KeptInStorage]", only: [Annotations]}
    - {warns: "[KeylessList]", only: [Annotations]}
    - create: v2
      spec: {grants: [{door: 1, team: visitors}, {door: 7, team: guards}], alarm: {armed: true, phone: "555"}}
    - {patch: v1, spec: {grants: [{door: 7}], alarm: null}, keeps: [/metadata/annotations]}
    - {reads: v2, spec: {grants: [{door: 7, team: guards}]}, only: [Annotations]}
    - {patch: v1, spec: {grants: [{door: 1}], alarm: {armed: false}}, keeps: [/metadata/annotations]}
    - {reads: v2, spec: {grants: [{door: 1, team: visitors}], alarm: {armed: false, phone: "555"}}, only: [Annotations]}

- case: an update is made while conversion is closed
  versions: {v1: {shelves: integer}, v2: {shelves: integer}}
  under: [Plain, None]
  webhook: hiding
  config: {driftPolicy: FailClosed}
  steps:
    - {warns: managedFields, only: [None]}
    - {apply: v1, spec: {shelves: 2}}
    - {owns: pipeline, fields: [shelves]}
    - change: {versions: {v2: {floor: string}}, phase: Failed, webhook: refusing}
    - {reads: v1, spec: {shelves: 2}, refused: closed}
    - {patch: v2, metadata: {labels: {seen: "yes"}}}
    - {owns: pipeline, fields: []}

- case: storage moves back to a version whose annotations cannot hold an object
  versions: *pinned
  steps:
    - {create: v2, name: small, spec: *whole}
    - {create: v2, spec: {pin: {filler: 270000}}}
    - {lists: v1, names: [it, small]}
    - quiet: "[KeptInStorage]"
    - change: {stored: v1}
    - warns: "[KeptInStorage]"
    # The reply could be what is about to be stored, so it may not be cut short.
    - {reads: v1, spec: {}, refused: 256 KiB}
    - {reads: v1, name: small, spec: {shelves: 2}}
    - {reads: v2, spec: {pin: {filler: 270000}}}
    - change: {stored: v2}
    - {lists: v1, names: [it, small]}

- case: an object's own annotations leave no room
  versions: *pinned
  steps:
    - {create: v2, name: small, spec: *whole}
    - {create: v2, metadata: {annotations: {a: {filler: 262100}}}, spec: *whole}
    - {reads: v1, spec: {shelves: 2}}
    - {lists: v1, names: [it, small]}
    - {update: v1, spec: {shelves: 3}, refused: incomplete}
    - {reads: v2, spec: *whole}
