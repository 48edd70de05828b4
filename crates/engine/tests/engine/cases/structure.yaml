- name: FieldRename moves between parents, and leaves no empty one
  hub: {key: {size: integer, policy: string}, k: string}
  spoke: {keySize: integer, key: {policy: string}, k: string}
  rules: [{strategy: FieldRename, fieldRename: {hubPath: spec.key.size, spokePath: spec.keySize}}]
  lossless: [true, true]
  both:
    - [{key: {size: 1}}, {keySize: 1}]
    - [{key: {size: 1, policy: p}}, {keySize: 1, key: {policy: p}}]
    - [{key: {}}, {key: {}}]

- name: FieldRename swaps two fields
  hub: {a: string, b: string}
  spoke: {a: string, b: string}
  rules:
    - {strategy: FieldRename, fieldRename: {hubPath: spec.a, spokePath: spec.b}}
    - {strategy: FieldRename, fieldRename: {hubPath: spec.b, spokePath: spec.a}}
  both: [[{a: x, b: y}, {a: y, b: x}], [{a: x}, {b: x}]]

- name: FieldRename moves a whole object
  hub: {a: {x: string, y: [integer]}}
  spoke: {b: {x: string, y: [integer]}}
  rules: [{strategy: FieldRename, fieldRename: {hubPath: spec.a, spokePath: spec.b}}]
  lossless: [true, true]
  both: [[{a: {x: s, other: 1}}, {b: {x: s, other: 1}}], [{a: {}}, {b: {}}]]

- name: FieldRename needs one kind
  hub: {a: string}
  spoke: {b: integer}
  rules: [{strategy: FieldRename, fieldRename: {hubPath: spec.a, spokePath: spec.b}}]
  errors: [TypeMismatch]

- name: ForEach nests to any depth
  hub: {a: [{b: [{c: [{x: integer}]}]}]}
  spoke: {p: [{q: [{r: [{y: integer}]}]}]}
  rules:
    - strategy: ForEach
      forEach:
        hubItemsPath: spec.a
        spokeItemsPath: spec.p
        rules:
          - strategy: ForEach
            forEach:
              hubItemsPath: b
              spokeItemsPath: q
              rules:
                - strategy: ForEach
                  forEach: {hubItemsPath: c, spokeItemsPath: r, rules: [{strategy: FieldRename, fieldRename: {hubPath: x, spokePath: y}}]}
  lossless: [true, true]
  both: [[{a: [{b: [{c: [{x: 1, other: 2}, {}]}, {c: []}]}]}, {p: [{q: [{r: [{y: 1, other: 2}, {}]}, {r: []}]}]}]]
  down: [[{a: [{b: [{}, 7]}]}, "spec.a[0].b[1]: expected an object, found an integer"]]

- name: a lossy rule is acknowledged on its ForEach too
  hub: {l: [{a: string}]}
  spoke: {l: [{}]}
  rules:
    - strategy: ForEach
      forEach: {hubItemsPath: spec.l, spokeItemsPath: spec.l, rules: [{strategy: Delete, delete: {path: a, existsOn: Hub}, acknowledgeLossy: true}]}
  errors: [UnacknowledgedLoss]

- name: ScalarToObject
  hub: {heat: integer?}
  spoke: {heat: {degrees: integer?, scale: string}}
  rules:
    - strategy: ScalarToObject
      scalarToObject: {hubPath: spec.heat, spokePath: spec.heat, key: degrees, defaultsForOtherKeys: {scale: C, degrees: 0}}
      acknowledgeLossy: true
  lossless: [true, false]
  both: [[{heat: 5}, {heat: {degrees: 5, scale: C}}], [{heat: null}, {heat: {degrees: null, scale: C}}], [{}, {}]]

- name: ObjectToScalar
  hub: {owner: {id: string}}
  spoke: {ownerId: string}
  rules: [{strategy: ObjectToScalar, objectToScalar: {hubPath: spec.owner, spokePath: spec.ownerId, key: id}}]
  lossless: [true, true]
  both: [[{owner: {id: p}}, {ownerId: p}]]

- name: unwrapping a free map is lossy, and its key must exist
  hub: {m: {"*": string}, o: {id: string}}
  spoke: {a: string, b: string}
  rules:
    - {strategy: ObjectToScalar, objectToScalar: {hubPath: spec.m, spokePath: spec.a, key: k}}
    - {strategy: ObjectToScalar, objectToScalar: {hubPath: spec.o, spokePath: spec.b, key: idd}}
  errors: [UnknownPath]
  warnings: [InexactRoundTrip]

- name: SingletonArrayToObject
  hub: {l: {"[]": {a: string}, $maxItems: 1, $nullable: true}}
  spoke: {o: {a: string, $nullable: true}}
  rules: [{strategy: SingletonArrayToObject, singletonArrayToObject: {hubPath: spec.l, spokePath: spec.o}}]
  lossless: [true, true]
  both: [[{l: [{a: x}]}, {o: {a: x}}], [{l: null}, {o: null}]]
  down: [[{l: no list}, {$none: true}]]

- name: ObjectToSingletonArray
  hub: {o: {a: string}, k: string}
  spoke: {l: [{b: string}], k: string}
  rules:
    - strategy: ObjectToSingletonArray
      objectToSingletonArray:
        hubPath: spec.o
        spokePath: spec.l
        emptyAsObject: true
        rules: [{strategy: FieldRename, fieldRename: {hubPath: a, spokePath: b}}]
      acknowledgeLossy: true
  lossless: [true, false]
  both: [[{o: {a: x}}, {l: [{b: x}]}]]
  up: [[{l: [{b: x}, {b: y}]}, {o: {a: x}}], [{l: []}, {o: {}}]]

- name: FieldsToMap
  hub: {cpu: integer, limits: {memory: integer}}
  spoke: {all: {"*": integer}}
  rules:
    - strategy: FieldsToMap
      fieldsToMap: {hubPaths: [spec.cpu, spec.limits.memory], spokeMapPath: spec.all, keyNames: {spec.cpu: cores}}
  lossless: [true, true]
  both: [[{cpu: 1, limits: {memory: 2}}, {all: {cores: 1, memory: 2}}], [{}, {}]]
  up: [[{all: {disk: 1}}, "no field stands for (disk)"]]

- name: MapToFields
  hub: {tags: {"*": string}}
  spoke: {team: string}
  rules:
    - {strategy: MapToFields, mapToFields: {hubMapPath: spec.tags, spokePaths: [spec.team], onUnknownHubKey: Drop}, acknowledgeLossy: true}
  lossless: [false, true]
  down: [[{tags: {team: a, other: b}}, {team: a}]]

- name: two fields may not share a map key
  hub: {a: {x: string}, b: {x: string}}
  spoke: {m: {"*": string}}
  rules: [{strategy: FieldsToMap, fieldsToMap: {hubPaths: [spec.a.x, spec.b.x], spokeMapPath: spec.m}}]
  errors: [InvalidParameter]

- name: ArrayToMapByKey
  hub: {l: [{id: string, n: integer, $required: [id]}]}
  spoke: {m: {"*": {n: integer}}}
  rules: [{strategy: ArrayToMapByKey, arrayToMapByKey: {hubPath: spec.l, spokePath: spec.m, keyField: id}, acknowledgeLossy: true}]
  both: [[{l: [{id: B, n: 1}, {id: a}]}, {m: {a: {}, B: {n: 1}}}], [{l: []}, {m: {}}]]
  down: [[{l: [{id: a}, {id: a}]}, two items have the same], [{l: [{n: 1}]}, an item has no]]
  up: [[{m: {a: {id: b}}}, differs from its key]]

- name: ArrayToMapByKey does not ask the map for an optional key field
  hub: {l: [{id: string, n: integer}]}
  spoke: {m: {"*": {n: integer}}}
  rules: [{strategy: ArrayToMapByKey, arrayToMapByKey: {hubPath: spec.l, spokePath: spec.m, keyField: id}, acknowledgeLossy: true}]
  warnings: []

- name: MapToArrayByKey
  hub: {m: {"*": {n: integer}}}
  spoke: {l: {"[]": {id: string, count: integer, $required: [id]}, $keys: [id]}}
  rules:
    - strategy: MapToArrayByKey
      mapToArrayByKey: {hubPath: spec.m, spokePath: spec.l, keyField: id, rules: [{strategy: FieldRename, fieldRename: {hubPath: n, spokePath: count}}]}
      acknowledgeLossy: true
  lossless: [false, true]
  both: [[{m: {a: {n: 1}}}, {l: [{id: a, count: 1}]}]]

- name: MapKeyRename
  hub: {m: {"*": string}}
  spoke: {m: {"*": string}}
  rules: [{strategy: MapKeyRename, mapKeyRename: {hubPath: spec.m, spokePath: spec.m, renames: {a: b, b: a, tint: hue}}}]
  lossless: [true, true]
  both: [[{m: {a: "1", b: "2", tint: "3", z: "4"}}, {m: {b: "1", a: "2", hue: "3", z: "4"}}], [{m: {}}, {m: {}}]]
  down: [[{m: {hue: x}}, already has the name]]

- name: ToAnnotation
  hub: {ramp: {"*": any, $nullable: true}, k: string}
  spoke: {k: string}
  rules: [{strategy: ToAnnotation, toAnnotation: {hubPath: spec.ramp, key: example.test/ramp, restoreOnReverse: true}}]
  lossless: [true, true]
  both:
    - [{k: x, ramp: {b: "<&>", a: [1, 2.5]}}, {k: x, $annotations: {example.test/ramp: '{"a":[1,2.5],"b":"\u003c\u0026\u003e"}'}}]
    - [{k: x, ramp: {a: [1.0e-7, 0.000001, 1.0e+20, 1.0e+21]}}, {k: x, $annotations: {example.test/ramp: '{"a":[1e-7,0.000001,100000000000000000000,1e+21]}'}}]
    - [{k: x, ramp: null, $annotations: {a: b}}, {k: x, $annotations: {a: b, example.test/ramp: "null"}}]
  down: [[{k: x, $annotations: {example.test/ramp: stale}}, {k: x}]]
  up: [[{$annotations: {example.test/ramp: "{"}}, not JSON]]

- name: ToLabel
  hub: {tier: string, k: string}
  spoke: {k: string}
  rules: [{strategy: ToLabel, toLabel: {hubPath: spec.tier, key: tier, serialization: String, restoreOnReverse: true}}]
  lossless: [true, true]
  both: [[{tier: gold, k: x}, {k: x, $labels: {tier: gold}}]]
  down: [[{tier: not valid}, not valid as a label]]

- name: a string as JSON is never a label
  hub: {tier: string}
  spoke: {}
  rules: [{strategy: ToLabel, toLabel: {hubPath: spec.tier, key: tier}, acknowledgeLossy: true}]
  warnings: [TypeMismatch]
  lossless: [true, false]
  up: [[{$labels: {tier: x}}, {$none: true}]]

- name: FromAnnotation
  hub: {k: string}
  spoke: {id: integer, k: string}
  rules: [{strategy: FromAnnotation, fromAnnotation: {spokePath: spec.id, key: id, stashOnReverse: true}}]
  lossless: [true, true]
  both: [[{k: x, $annotations: {id: "41"}}, {id: 41, k: x}]]

- name: FromLabel
  hub: {k: string}
  spoke: {wing: string, k: string}
  rules: [{strategy: FromLabel, fromLabel: {spokePath: spec.wing, key: wing}, acknowledgeLossy: true}]
  lossless: [true, false]
  down: [[{$labels: {wing: east}}, {wing: east}]]
  up: [[{wing: east, k: x, $labels: {wing: west}}, {k: x}]]

- name: FromLabel, written back
  hub: {k: string}
  spoke: {wing: string, k: string}
  rules: [{strategy: FromLabel, fromLabel: {spokePath: spec.wing, key: wing, stashOnReverse: true}}]
  lossless: [true, true]
  both: [[{k: x, $labels: {wing: east}}, {wing: east, k: x}]]

- name: keys of labels and annotations are checked
  hub: {a: string}
  spoke: {b: string}
  rules:
    - {strategy: ToAnnotation, toAnnotation: {hubPath: spec.a, key: a b}}
    - {strategy: FromLabel, fromLabel: {spokePath: spec.b, key: b, serialization: JSON}}
  errors: [InvalidParameter]
  says: [not a valid key, cannot read JSON]

- name: two rules may not share an annotation
  hub: {a: string, b: string}
  spoke: {}
  rules:
    - {strategy: ToAnnotation, toAnnotation: {hubPath: spec.a, key: k, restoreOnReverse: true}}
    - {strategy: ToAnnotation, toAnnotation: {hubPath: spec.b, key: k, restoreOnReverse: true}}
  errors: [ConflictingRules]
