# A change of schema, rules, hub or route alters no field that it does not concern.

- case: the hub moves to the newest version and back
  versions: &growing
    v1: {shelves: integer}
    v2: {shelves: integer, floor: string}
    v3: {shelves: integer, floor: string, lock: string}
  stored: [v1]
  config: {spokes: [{version: v1}, {version: v3}]}
  steps:
    - {create: v3, spec: &whole {shelves: 2, floor: attic, lock: dial}}
    - {create: v3, name: sparse, spec: &sparse {shelves: 2, lock: dial}}
    - change: {config: {hubVersion: v3, spokes: [{version: v1}, {version: v2}]}}
    - {reads: v3, spec: *whole}
    - {reads: v3, name: sparse, spec: *sparse}
    - {reads: v2, spec: {shelves: 2, floor: attic}}
    - &label {patch: v3, metadata: {labels: {seen: "yes"}}}
    - change: {config: {hubVersion: v2, spokes: [{version: v1}, {version: v3}]}}
    - {reads: v3, spec: *whole}
    - {reads: v3, name: sparse, spec: *sparse}

- case: the middle version is retired
  versions: *growing
  stored: [v1]
  config: {spokes: [{version: v1}, {version: v3}]}
  steps:
    - {create: v3, spec: *whole}
    - {create: v3, name: idle, spec: *whole}
    - change: {unserved: v2, config: {hubVersion: v1, spokes: [{version: v2}, {version: v3, against: v2}]}}
    - {reads: v3, spec: *whole}
    - change: {config: {spokes: [{version: v2}, {version: v3}]}}
    - {reads: v3, spec: *whole}
    - *label
    - change: {config: {spokes: [{version: v3}]}}
    - {reads: v3, spec: *whole}
    - {reads: v3, name: idle, spec: *whole}
    - change: {versions: {v2: null}}
    - {reads: v3, spec: *whole}
    - {reads: v3, name: idle, spec: *whole}
    - {patch: v3, name: idle, spec: {shelves: 3}}
    - {reads: v3, name: idle, spec: {shelves: 3, floor: attic, lock: dial}}

- case: two spokes share a field that the hub lacks
  versions: *growing
  stored: [v1, v3]
  config: {hubVersion: v1, spokes: [{version: v2}, {version: v3}]}
  steps:
    - {create: v3, spec: *whole}
    - {reads: v2, spec: {shelves: 2, floor: attic}}
    - {patch: v2, spec: {floor: cellar}}
    - {reads: v2, spec: {shelves: 2, floor: cellar}}
    - {reads: v3, spec: {shelves: 2, floor: cellar, lock: dial}}
    - {patch: v2, spec: {floor: null}}
    - {reads: v3, spec: *sparse}

- case: an unrelated field is added under a kept status
  versions: {v1: {shelves: integer}, v2: {shelves: integer}}
  stored: [v1]
  rules:
    - strategy: EnumRemap
      enumRemap: {path: status.health, mapping: [{hub: Jammed, spoke: InUse}, {hub: Sound, spoke: InUse}]}
  steps:
    - {create: v2, spec: {shelves: 2}}
    - {patch: v2, status: {health: Jammed}}
    - &unrelated {change: {versions: {v1: {remark: string}, v2: {remark: string}}}}
    - {reads: v2, status: {health: Jammed}}
    - {reads: v1, status: {health: InUse}}

- case: an unrelated field is added after an edit has outdated what was kept
  versions:
    v1: {access: string, keypadCode: integer, drawer: {depth: integer}}
    v2: {access: string, code: integer, drawers: [{depth: integer}]}
  stored: [v1]
  rules:
    - strategy: FieldRename
      when: {path: spec.access, equals: keypad}
      fieldRename: {hubPath: spec.code, spokePath: spec.keypadCode}
    - {strategy: SingletonArrayToObject, singletonArrayToObject: {hubPath: spec.drawers, spokePath: spec.drawer}}
  steps:
    - {create: v2, spec: {access: key, code: 1234, drawers: [{depth: 30}, {depth: 40}]}}
    - {patch: v1, spec: {access: keypad, drawer: null}}
    - {reads: v2, spec: {access: keypad}}
    - *unrelated
    - {reads: v2, spec: {access: keypad}}
    - {patch: v2, metadata: {labels: {seen: "yes"}}}
    - {reads: v1, spec: {access: keypad}}

- case: a kept field is retyped, and then the stored version gains it
  versions: {v1: {shelves: integer}, v2: {shelves: integer, code: integer, floor: string}}
  stored: [v1]
  steps:
    - {create: v2, spec: &coded {shelves: 2, code: 1234, floor: attic}}
    - change: {versions: {v2: {code: {schema: {x-kubernetes-int-or-string: true}}}}}
    - {reads: v2, spec: *coded}
    - change: {versions: {v2: {code: string}}}
    - {reads: v2, spec: {shelves: 2, floor: attic}}
    - change: {versions: {v1: {code: integer}, v2: {code: integer}}}
    - {reads: v2, spec: *coded}
    - {patch: v1, spec: {code: 99}}
    - {reads: v2, spec: {shelves: 2, code: 99, floor: attic}}
    - {patch: v1, spec: {code: null}}
    - {reads: v2, spec: {shelves: 2, floor: attic}}

- case: a keyless item loses a sibling field or gains a default
  versions: &doors
    v1: {doors: [{side: string, remark: string}]}
    v2: {doors: [{side: string, remark: string, pin: string}]}
  stored: [v1]
  steps:
    - {create: v2, spec: &door {doors: [{side: left, remark: stiff, pin: "0420"}]}}
    - change: {versions: {v1: {doors: [{side: string}]}, v2: {doors: [{side: string, pin: string}]}}}
    - {reads: v2, spec: {doors: [{side: left, pin: "0420"}]}}
    - change:
        versions:
          v1: {doors: [{side: string, remark: string, finish: string=Matt}]}
          v2: {doors: [{side: string, remark: string, finish: string=Matt, pin: string}]}
    - &finished {reads: v2, spec: {doors: [{side: left, remark: stiff, finish: Matt, pin: "0420"}]}}
    - change: {versions: {v1: {frame: {finish: string=Gloss}}, v2: {frame: {finish: string=Gloss}}}}
    - *finished
    - {patch: v2, metadata: {labels: {seen: "yes"}}}
    - change: {versions: *doors}
    - {reads: v2, spec: *door}

- case: the stored version gains a field that was kept
  versions: {v1: {shelves: integer, hooks: integer}, v2: {shelves: integer}}
  under: [Annotations, Guarded]
  steps:
    - {create: v1, spec: &hooked {shelves: 2, hooks: 6}}
    - {create: v1, name: rewritten, spec: *hooked}
    - change: {versions: {v2: {hooks: integer}}}
    - {reads: v1, spec: *hooked}
    - {patch: v1, name: rewritten, metadata: {labels: {seen: "yes"}}}
    - {reads: v2, name: rewritten, spec: *hooked}
    - {patch: v2, spec: {hooks: 9}}
    - {reads: v1, spec: {shelves: 2, hooks: 9}}
    - {patch: v2, spec: {hooks: null}}
    - {reads: v1, spec: {shelves: 2}}
    - {patch: v1, metadata: {labels: {seen: "yes"}}}
    - {reads: v2, spec: {shelves: 2}}

- case: the hub loses a renamed field while the last good rules are served
  versions:
    v1: {racks: integer, width: integer, doors: [{side: string}]}
    v2: {shelves: integer, width: integer, floor: string, doors: [{side: string, pin: string}]}
  stored: [v1]
  rules: [{strategy: FieldRename, fieldRename: {hubPath: spec.shelves, spokePath: spec.racks}}]
  steps:
    - {create: v2, spec: {shelves: 2, width: 40, floor: attic, doors: &pinned [{side: left, pin: "0420"}]}}
    - change: {phase: Stale, versions: {v2: {shelves: null, remark: string}}}
    - {patch: v2, spec: {remark: dented}}
    - {reads: v1, spec: {racks: 2, width: 40, doors: [{side: left}]}}
    - {patch: v1, spec: {width: 50}}
    - change: {phase: Applied, versions: {v2: {shelves: integer}}}
    - {reads: v2, spec: {shelves: 2, width: 50, floor: attic, remark: dented, doors: *pinned}}

- case: the apiserver respells a number of an embedded document
  versions:
    v1: {settings: string}
    v2: {settings: {schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
  rules: [{strategy: EmbeddedDocument, embeddedDocument: {hubPath: spec.settings, spokePath: spec.settings}}]
  steps:
    - {create: v1, name: half, spec: &half {settings: "# measured\ngain: 0.5\n"}}
    - {reads: v1, name: half, spec: *half}
    - {create: v1, name: power, spec: &power {settings: "# measured\ngain: 1e3\n"}}
    - {reads: v1, name: power, spec: *power}
    - {create: v1, name: padded, spec: &padded {settings: "# measured\ngain: 0644\n"}}
    - {reads: v1, name: padded, spec: *padded}
    - {create: v1, spec: &round {settings: "# measured\ngain: 1.0\n"}}
    - {reads: v1, spec: *round}
    - {patch: v1, spec: *round, keeps: [/metadata/generation]}
