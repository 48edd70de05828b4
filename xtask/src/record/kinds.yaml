# What `cargo xtask record` has a release write. Between them the objects need every kind of entry and selector.
shapes:
  - &text {type: string}
  - &integer {type: integer}
  - &keyed {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [id]}
  - &tagged {type: object, required: [id], properties: {id: *integer, tag: *text}}

kinds:
  - &two
    name: two-old-stored
    stored: v1
    versions:
      v1:
        spec:
          type: object
          properties:
            seconds: *integer
            filled: *text
            legacy: *text
            keyed: {<<: *keyed, items: {type: object, required: [id], properties: {id: *integer, alias: *text}}}
            named: {type: array, items: {type: object, required: [name], properties: {name: *text}}}
            plain: {type: array, items: {type: object, properties: {weight: *integer, run: *text, shell: *text}}}
            one: {type: object, properties: {size: *integer}}
            sorted: {type: object, additionalProperties: {type: object, properties: {size: *integer}}}
        status: {type: object, properties: {phase: *text, message: *text}}
      v2:
        spec:
          type: object
          properties:
            time: *text
            filled: *text
            block: {type: object, properties: {deep: *integer}}
            keyed: {<<: *keyed, items: *tagged}
            hidden: {<<: *keyed, items: *tagged}
            set: {type: array, x-kubernetes-list-type: set, items: *text}
            named: {type: array, items: {type: object, required: [name], properties: {name: *text, tag: *text}}}
            plain:
              type: array
              items: {type: object, properties: {weight: {type: integer, default: 1}, run: *text, tag: *text}}
            one: {type: array, items: {type: object, properties: {size: *integer, tag: *text}}}
            sorted: {type: array, items: {type: object, required: [id], properties: {id: *text, size: *integer}}}
        status: {type: object, properties: {phase: *text, ready: {type: boolean}}}
    config:
      preservation: Annotations
      hubVersion: v2
      spokes:
        - version: v1
          rules:
            - {strategy: Duration, duration: {hubPath: spec.time, spokePath: spec.seconds}}
            - {strategy: Fill, fill: {paths: [spec.filled], existsOn: Spoke, value: x}}
            - {strategy: SingletonArrayToObject, singletonArrayToObject: {hubPath: spec.one, spokePath: spec.one}}
            - {strategy: ArrayToMapByKey, arrayToMapByKey: {hubPath: spec.sorted, spokePath: spec.sorted, keyField: id}}
            - strategy: EnumRemap
              enumRemap: {path: status.phase, mapping: [{hub: Slow, spoke: Up}, {hub: Fast, spoke: Up}]}
    objects:
      - name: new
        version: v2
        spec:
          time: 5m
          block: {deep: 9007199254740993}
          keyed: [{id: 1, tag: a}, {id: 2}]
          hidden: [{id: 3, tag: b}]
          set: [c]
          named: [{name: first, tag: d}]
          plain: [{weight: 1, run: é, tag: e}, {weight: 2, run: twice, tag: f}, {weight: 2, run: twice, tag: g}]
          one: [{size: 1, tag: h}, {size: 2}]
          sorted: [{id: z, size: 1}, {id: a, size: 2}]
        status: {phase: Slow, ready: true}
      - name: old
        version: v1
        spec: {filled: mine, legacy: i, keyed: [{id: 1, alias: j}], plain: [{weight: 3, run: once, shell: k}]}
        status: {phase: Up, message: l}

  - {<<: *two, name: two-new-stored, stored: v2}

  - &three
    name: chain-old-stored
    stored: v1
    versions:
      v1:
        spec:
          type: object
          properties:
            count: *integer
            legacy: *text
            steps: {type: array, items: {type: object, properties: {run: *text, shell: *text}}}
        status: {type: object, properties: {phase: *text, message: *text}}
      v2:
        spec:
          type: object
          properties:
            size: *integer
            zone: *text
            ports: {<<: *keyed, items: {type: object, required: [id], properties: {id: *integer}}}
            steps: {type: array, items: {type: object, properties: {run: *text, user: *text}}}
        status: {type: object, properties: {phase: *text}}
      v3:
        spec:
          type: object
          properties:
            size: *integer
            region: *text
            tier: *text
            ports: {<<: *keyed, items: *tagged}
            steps: {type: array, items: {type: object, properties: {run: *text, user: *text, image: *text}}}
        status: {type: object, properties: {phase: *text, detail: *text}}
    config:
      preservation: Guarded
      hubVersion: v3
      spokes:
        - {version: v2, rules: [{strategy: FieldRename, fieldRename: {hubPath: spec.region, spokePath: spec.zone}}]}
        - version: v1
          against: v2
          rules: &count [{strategy: FieldRename, fieldRename: {hubPath: spec.size, spokePath: spec.count}}]
    objects:
      - name: new
        version: v3
        spec: {size: 1, region: a, tier: b, ports: [{id: 1, tag: c}], steps: [{run: d, user: e, image: f}, {run: g}]}
        status: {phase: Up, detail: h}
      - name: old
        version: v1
        spec: {count: 2, legacy: i, steps: [{run: j, shell: k}]}
        status: {phase: Up, message: l}

  - {<<: *three, name: chain-new-stored, stored: v3}

  - <<: *three
    name: star-old-stored
    config:
      preservation: Annotations
      driftPolicy: FailClosed
      hubVersion: v2
      spokes:
        - {version: v1, rules: *count}
        - {version: v3, rules: [{strategy: FieldRename, fieldRename: {hubPath: spec.zone, spokePath: spec.region}}]}
