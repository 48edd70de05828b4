# Rules without `strategy`, maps of renames, units, references and empty values.

- name: a block names its strategy, at any depth
  hub: {a: [{b: integer}]}
  spoke: {c: [{b: string}]}
  rules: [{forEach: {hubItemsPath: spec.a, spokeItemsPath: spec.c, rules: [{typeCoerce: {path: b}, acknowledgeLossy: true}]}}]
  both: [[{a: [{b: 1}]}, {c: [{b: "1"}]}]]

- name: a nested rule with two blocks and no strategy
  hub: {a: {b: integer}}
  spoke: {a: {b: string}}
  rules: [{fieldRename: {hubPath: spec.a, spokePath: spec.a, rules: [{typeCoerce: {path: b}, delete: {path: b, existsOn: Hub}}]}}]
  errors: [MalformedRule]
  says: ["has both `delete` and `typeCoerce`"]

- name: renames move at once, so two fields can swap
  hub: {a: string, b: string, c: {d: integer}}
  spoke: {a: string, b: string, e: integer}
  rules: [{renames: {spec.a: spec.b, spec.b: spec.a, spec.c.d: spec.e}}]
  lossless: [true, true]
  both: [[{a: x, b: z, c: {d: 1}}, {a: z, b: x, e: 1}]]

- name: each wrong entry of renames is found at its own key
  hub: {a: string, b: string, c: string}
  spoke: {d: string, e: integer}
  rules: [{renames: {spec.a: spec.d, spec.b: spec.d, spec.c: spec.e, spec.z: spec.y}}]
  errors: [ConflictingRules, TypeMismatch, UnknownPath]
  says: [renames/spec.b, renames/spec.c, renames/spec.z]

- name: durations in other units
  hub: {ms: integer, minutes: integer, hours: integer}
  spoke: {a: string, b: string, c: string}
  rules:
    - {duration: {hubPath: spec.ms, spokePath: spec.a, unit: Milliseconds}, acknowledgeLossy: true}
    - {duration: {hubPath: spec.minutes, spokePath: spec.b, unit: Minutes}, acknowledgeLossy: true}
    - {duration: {hubPath: spec.hours, spokePath: spec.c, unit: Hours, onFractionalSeconds: Round}, acknowledgeLossy: true}
  both:
    - [{ms: 1500, minutes: 90, hours: -2}, {a: 1.5s, b: 1h30m0s, c: -2h0m0s}]
    - [{ms: 250, minutes: 0}, {a: 250ms, b: 0s}]
    - [{ms: 3600001}, {a: 1h0m0.001s}]
  up: [[{c: 90m}, {hours: 2}], [{b: 90s}, not whole]]
  down: [[{hours: 9000000}, 292 years]]

- name: quantities in other units
  hub: {bytes: integer, mi: integer, gi: integer, cores: integer}
  spoke: {a: string, b: string, c: string, d: string}
  rules:
    - {quantity: {hubPath: spec.bytes, spokePath: spec.a, unit: Bytes}, acknowledgeLossy: true}
    - {quantity: {hubPath: spec.mi, spokePath: spec.b, unit: Mi}, acknowledgeLossy: true}
    - {quantity: {hubPath: spec.gi, spokePath: spec.c, unit: Gi, onFraction: Truncate}, acknowledgeLossy: true}
    - {quantity: {hubPath: spec.cores, spokePath: spec.d, unit: Ones}, acknowledgeLossy: true}
  both:
    - [{bytes: 1073741824, mi: 1536, gi: 2048, cores: 2}, {a: 1Gi, b: 1536Mi, c: 2Ti, d: "2"}]
    - [{bytes: 1000, mi: 0, cores: 3000}, {a: 1k, b: "0", d: 3k}]
    - [{bytes: 9223372036854775807}, {a: "9223372036854775807"}]
  up: [[{b: 1.5Gi, c: 10G}, {mi: 1536, gi: 9}], [{b: 1M}, not a whole number], [{d: 500m}, not a whole number]]
  down: [[{gi: 9000000000000}, over 8Ei]]

- name: a reference takes its version from its kind, its group or the default, in that order
  hub: {r: {apiGroup: string, kind: string}}
  spoke: {r: {apiVersion: string, kind: string}}
  rules:
    - acknowledgeLossy: true
      reference: {hubPath: spec.r, spokePath: spec.r, versions: {"*": v9, a.test: v2, a.test/Old: v1, "*/Any": v3, /Pod: v1}}
  both:
    - [{r: {apiGroup: a.test, kind: Old}}, {r: {apiVersion: a.test/v1, kind: Old}}]
    - [{r: {apiGroup: a.test, kind: Any}}, {r: {apiVersion: a.test/v3, kind: Any}}]
    - [{r: {apiGroup: a.test}}, {r: {apiVersion: a.test/v2}}]
    - [{r: {apiGroup: b.test, kind: Old}}, {r: {apiVersion: b.test/v9, kind: Old}}]
    - [{r: {apiGroup: "", kind: Pod}}, {r: {apiVersion: v1, kind: Pod}}]

- name: a reference without a default version is a finding
  hub: {r: {group: string}}
  spoke: {r: {apiVersion: string}}
  rules: [{reference: {hubPath: spec.r, spokePath: spec.r, versions: {apps: v1}}, acknowledgeLossy: true}]
  config: {strict: true}
  warnings: [UnlistedGroup]
  down: [[{r: {group: batch}}, {r: {}}]]

- name: a zero value goes only where the schema rejects it, and takes an emptied parent along
  hub:
    name: {$type: string, $minLength: 1}
    note: string
    replicas: integer
    generation: {$type: integer, $minimum: 1}
    mode: {$type: string, $enum: [A]}
    tags: {"[]": {$type: string, $minLength: 1}, $minItems: 1}
    drain: {$minProperties: 1, inner: {$minProperties: 1, why: {$type: string, $minLength: 1}}}
    pools: [{$minProperties: 1, zone: {$type: string, $minLength: 1}}]
  spoke:
    name: string
    note: string
    replicas: integer
    generation: {$type: integer, $minimum: 0}
    mode: {$type: string, $enum: ["", A]}
    tags: [{$type: string, $minLength: 1}]
    drain: {inner: {why: string}}
    pools: [{$minProperties: 1, zone: string}]
  rules: [{omitEmpty: {existsOn: Hub}, acknowledgeLossy: true}]
  lossless: [true, false]
  both: [[{name: a, tags: [b], drain: {inner: {why: c}}}, {name: a, tags: [b], drain: {inner: {why: c}}}]]
  up:
    - - {name: "", note: "", replicas: 0, generation: 0, mode: "", tags: [], drain: {inner: {why: ""}}, pools: [{zone: ""}]}
      - {note: "", replicas: 0, pools: [{}]}

- name: a zero stays where leaving it out would turn it into the default
  hub: {k: {$type: integer, $minimum: 1, $default: 5}}
  spoke: {k: {$type: integer, $default: 5}}
  rules: [{omitEmpty: {existsOn: Hub}, acknowledgeLossy: true}]
  warnings: [RejectedValue]
  both: [[{k: 0}, {k: 0}]]

- name: a scaled value may be cut off instead of rounded
  hub: {ms: integer}
  spoke: {s: integer}
  rules: [{numericScale: {hubPath: spec.ms, spokePath: spec.s, factor: 1000, onFraction: Truncate}, acknowledgeLossy: true}]
  down: [[{ms: 1900}, {s: 1}], [{ms: -1900}, {s: -1}]]

- name: OmitEmpty cannot be nested
  hub: {a: {b: string}}
  spoke: {a: {b: string}}
  rules: [{fieldRename: {hubPath: spec.a, spokePath: spec.a, rules: [{omitEmpty: {existsOn: Hub}}]}}]
  errors: [InvalidParameter]

- name: an object that must have fields goes with its last one, whichever rule takes that
  hub:
    moved: {$minProperties: 1, x: string}
    nested: {$minProperties: 1, x: string}
    single: {$minProperties: 1, x: string}
    omitted: {$minProperties: 1, limit: integer}
    out: {$minProperties: 1, x: string}
    y: string
  spoke:
    a: {x: string, old: string}
    b: {x: string, old: string}
    c: {"[]": {x: string, old: string}, $maxItems: 1}
    omitted: {limit: integer}
    out: {x: string, y: string}
  config: {unmappedFieldPolicy: Warn, unmappedFieldReason: old is unused}
  rules:
    - renames: {spec.moved: spec.a, spec.y: spec.out.y}
    - fieldRename: {hubPath: spec.nested, spokePath: spec.b, rules: [{delete: {path: old, existsOn: Spoke}, acknowledgeLossy: true}]}
    - {objectToSingletonArray: {hubPath: spec.single, spokePath: spec.c}, acknowledgeLossy: true}
    - {omit: {paths: [spec.omitted.limit], existsOn: Hub, value: -1}, acknowledgeLossy: true}
  warnings: [RejectedValue, UncoveredField]
  up: [[{a: {old: x}, b: {old: x}, c: [{old: x}], omitted: {limit: -1}, out: {y: z}}, {y: z}]]
