- name: exclusive conditions share a field
  hub: {mode: {$type: string, $enum: [a, b, c]}, value: string}
  spoke: {mode: {$type: string, $enum: [a, b, c]}, a: string, b: string}
  rules:
    - {strategy: FieldRename, fieldRename: {hubPath: spec.value, spokePath: spec.a}, when: {path: spec.mode, equals: a}}
    - {strategy: FieldRename, fieldRename: {hubPath: spec.value, spokePath: spec.b}, when: {path: spec.mode, equals: b}}
  warnings: [ConditionalRule]
  lossless: [false, false]
  both: [[{mode: a, value: x}, {mode: a, a: x}], [{mode: b, value: x}, {mode: b, b: x}]]
  down: [[{mode: c, value: x}, {mode: c}]]

- name: a condition on a field that a rule rewrites is flagged
  hub: {mode: string, a: string}
  spoke: {mode: string, b: string}
  rules:
    - {strategy: FieldRename, fieldRename: {hubPath: spec.a, spokePath: spec.b}, when: {path: spec.mode, equals: Fast}}
    - {strategy: EnumRemap, enumRemap: {path: spec.mode, mapping: [{hub: Fast, spoke: fast}]}}
  warnings: [ConditionalRule]
  says: [another rule rewrites spec.mode]

- name: a condition has one form
  hub: {a: string}
  spoke: {b: string}
  rules: [{strategy: FieldRename, fieldRename: {hubPath: spec.a, spokePath: spec.b}, when: {path: spec.a, hub: "true"}}]
  errors: [MalformedRule]

- name: Switch takes the first case that holds
  hub: {type: {$type: string, $enum: [Git, Image]}, secret: string, address: string}
  spoke: {url: string, image: string, secret: string}
  rules:
    - strategy: Switch
      acknowledgeLossy: true
      switch:
        cases:
          - when: {hub: self.spec.type == 'Image', spoke: has(self.spec.image)}
            rules:
              - {strategy: Constant, constant: {path: spec.type, existsOn: Hub, value: Image}, acknowledgeLossy: true}
              - {strategy: FieldRename, fieldRename: {hubPath: spec.address, spokePath: spec.image}}
          - rules:
              - {strategy: Constant, constant: {path: spec.type, existsOn: Hub, value: Git}, acknowledgeLossy: true}
              - {strategy: FieldRename, fieldRename: {hubPath: spec.address, spokePath: spec.url}}
  warnings: [InjectedValue, UnverifiedRule]
  both: [[{type: Image, address: i}, {image: i}], [{type: Git, address: u}, {url: u}], [{$none: true}, {$none: true}]]
  up: [[{url: u, image: i}, {type: Image, address: i}]]

- name: a rule set applies at several paths
  hub: {a: {x: string}, l: [{m: [{x: string}], o: {x: string}}], map: {"*": {x: string}}}
  spoke: {a: {y: string}, l: [{m: [{y: string}], o: {y: string}}], map: {"*": {y: string}}}
  config: {ruleSets: [{name: xy, rules: [{strategy: FieldRename, fieldRename: {hubPath: x, spokePath: y}}]}]}
  rules: [{strategy: Include, include: {ruleSet: xy, at: [spec.a, "spec.l[].m[]", "spec.l[].o", "spec.map[]"]}}]
  lossless: [true, true]
  both: [[{a: {x: "1"}, l: [{m: [{x: "2"}], o: {x: "3"}}], map: {k: {x: "4"}}}, {a: {y: "1"}, l: [{m: [{y: "2"}], o: {y: "3"}}], map: {k: {y: "4"}}}]]

- name: a rule set follows a tree below its schema
  hub: {tree: {x: string, children: [any]}}
  spoke: {tree: {y: string, children: [any]}}
  config:
    ruleSets:
      - name: node
        rules:
          - {strategy: FieldRename, fieldRename: {hubPath: x, spokePath: y}}
          - {strategy: Include, include: {ruleSet: node, at: ["children[]"]}}
  rules: [{strategy: Include, include: {ruleSet: node, at: [spec.tree]}}]
  both: [[{tree: {children: [{x: a, children: [{children: [{x: b, other: 1}]}]}]}}, {tree: {children: [{y: a, children: [{children: [{y: b, other: 1}]}]}]}}]]

- name: a rule set may not include itself on the spot
  hub: {}
  spoke: {}
  config:
    ruleSets:
      - {name: a, rules: [{strategy: Include, include: {ruleSet: b}}]}
      - {name: b, rules: [{strategy: Include, include: {ruleSet: a}}]}
  rules: [{strategy: Include, include: {ruleSet: a}}]
  errors: [InvalidParameter]
  says: [includes itself]

- name: a rule set must exist
  hub: {}
  spoke: {}
  config: {ruleSets: [{name: matcher, rules: []}]}
  rules: [{strategy: Include, include: {ruleSet: macher}}]
  errors: [InvalidParameter]
  says: ["did you mean `matcher`?"]

- name: ForEach turns strings into objects
  hub: {l: [{name: string, $required: [name]}]}
  spoke: {l: [string]}
  rules:
    - strategy: ForEach
      forEach: {hubItemsPath: spec.l, spokeItemsPath: spec.l, rules: [{strategy: FieldRename, fieldRename: {hubPath: name, spokePath: "."}}]}
  lossless: [true, true]
  both: [[{l: [{name: a}, {name: b}]}, {l: [a, b]}]]

- name: an item with nothing to unwrap is a loss
  hub: {l: [{name: string}]}
  spoke: {l: [string]}
  rules:
    - strategy: ForEach
      forEach: {hubItemsPath: spec.l, spokeItemsPath: spec.l, rules: [{strategy: FieldRename, fieldRename: {hubPath: name, spokePath: "."}}]}
  warnings: [InexactRoundTrip]
  lossless: [false, true]
  down: [[{l: [{}, {name: b}]}, {l: [b]}]]

- name: ForEach filters
  hub: {l: [{kind: string, n: integer}]}
  spoke: {l: [{kind: string, n: integer}]}
  rules:
    - strategy: ForEach
      forEach: {hubItemsPath: spec.l, spokeItemsPath: spec.l, filter: {hub: self.n > 0}, rules: []}
      acknowledgeLossy: true
  lossless: [false, true]
  down: [[{l: [{n: 0}, {n: 1}, {kind: a}]}, {l: [{n: 1}]}]]

- name: ListItem lifts an item out
  hub: {params: [{name: string, value: string, $required: [name]}]}
  spoke: {params: [{name: string, value: string, $required: [name]}], file: string}
  rules:
    - strategy: ListItem
      listItem: {hubPath: spec.params, spokePath: spec.file, listOn: Hub, match: {name: file}, valueKey: value}
      acknowledgeLossy: true
  both: [[{params: [{name: a}, {name: file, value: f}]}, {params: [{name: a}], file: f}], [{params: [{name: file, value: f}]}, {file: f}]]

- name: Fill fills gaps only
  hub: {o: {a: string, b: integer}, p: {c: integer}}
  spoke: {o: {a: string, b: integer}, p: {c: integer}, old: integer}
  rules:
    - {strategy: Fill, fill: {paths: [spec.o.a], existsOn: Hub, value: x}, acknowledgeLossy: true}
    - {strategy: Fill, fill: {paths: [spec.p.c], existsOn: Hub, from: spec.old, createParents: true}, acknowledgeLossy: true}
    - {strategy: Delete, delete: {path: spec.old, existsOn: Spoke}, acknowledgeLossy: true}
  warnings: [InjectedValue]
  lossless: [true, false]
  up: [[{}, {}], [{o: {}, old: 1}, {o: {a: x}, p: {c: 1}}], [{o: {a: y}, p: {c: 2}, old: 1}, {o: {a: y}, p: {c: 2}}]]

- name: Omit spells a value by leaving it out
  hub: {o: {n: integer}}
  spoke: {o: {n: integer}}
  rules: [{strategy: Omit, omit: {paths: [spec.o.n], existsOn: Hub, value: 0}, acknowledgeLossy: true}]
  both: [[{o: {}}, {o: {n: 0}}], [{o: {n: 1}}, {o: {n: 1}}], [{}, {}]]

- name: any strategy can use an annotation
  hub: {paused: boolean, zones: [string], k: string}
  spoke: {k: string}
  rules:
    - strategy: EnumRemap
      enumRemap:
        hubPath: spec.paused
        spokePath: metadata.annotations["example.test/running"]
        mapping: [{hub: true, spoke: "false"}, {hub: false, spoke: "true"}]
    - {strategy: ListJoin, listJoin: {hubPath: spec.zones, spokePath: metadata.annotations.zones, separator: ","}}
  lossless: [true, true]
  both: [[{k: x, paused: true, zones: [a, b]}, {k: x, $annotations: {example.test/running: "false", zones: "a,b"}}]]

- name: spokes may not be written against each other in a circle
  hub: {}
  spoke: {}
  config: {spokes: [{version: v1, against: v0}, {version: v0, against: v1}]}
  errors: [InvalidConfig]
  says: [never reaches the hub]

- name: a condition sees an assumed value
  hub: {mode: string, a: string}
  spoke: {mode: string, b: string}
  rules:
    - {strategy: FieldRename, fieldRename: {hubPath: spec.a, spokePath: spec.b}, when: {path: spec.mode, equals: tls}}
    - {strategy: Omit, omit: {paths: [spec.mode], existsOn: Spoke, value: tls}, acknowledgeLossy: true}
  warnings: [ConditionalRule]
  both: [[{mode: tls, a: x}, {b: x}]]

- name: several items may be lifted from one list
  hub: {env: [{name: string, value: string}]}
  spoke: {a: string, b: string}
  config: {strict: true}
  rules:
    - {strategy: ListItem, listItem: {hubPath: spec.env, spokePath: spec.a, listOn: Hub, match: {name: A}, valueKey: value}, acknowledgeLossy: true}
    - {strategy: ListItem, listItem: {hubPath: spec.env, spokePath: spec.b, listOn: Hub, match: {name: B}, valueKey: value}, acknowledgeLossy: true}
  both: [[{env: [{name: A, value: x}, {name: B, value: y}]}, {a: x, b: y}]]

- name: no rule writes a label that the apiserver would refuse, or renames the object
  hub: {team: string, id: string, k: string}
  spoke: {k: string}
  rules:
    - {strategy: FieldRename, fieldRename: {hubPath: spec.team, spokePath: metadata.labels.team}}
    - {strategy: FieldRename, fieldRename: {hubPath: spec.id, spokePath: metadata.name}}
  warnings: [InexactRoundTrip]
  lossless: [false, true]
  down: [[{team: Web Team!}, not valid as a label], [{id: other, k: x}, {k: x}]]
  up: [[{k: x}, {id: w, k: x}]]

- name: a label's key in a path is checked
  hub: {team: string}
  spoke: {}
  rules: [{strategy: FieldRename, fieldRename: {hubPath: spec.team, spokePath: 'metadata.labels["bad key"]'}}]
  errors: [UnknownPath]

- name: Fill takes a value from a field of a narrower type
  hub: {port: integer}
  spoke: {port: integer, target: intOrString}
  rules:
    - {strategy: Delete, delete: {path: spec.target, existsOn: Spoke}, acknowledgeLossy: true}
    - {strategy: Fill, fill: {paths: [spec.target], existsOn: Spoke, from: spec.port}, acknowledgeLossy: true}
  down: [[{port: 80}, {port: 80, target: 80}]]
