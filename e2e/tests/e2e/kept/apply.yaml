# Server-side apply behaves as on a CRD with one version, which each case under `Twin` runs on.

- case: an unchanged manifest is applied again over two fields that v1 joins
  versions:
    v1: {place: string, shelves: integer}
    v2: {place: {site!: string, wing: string=main}, shelves: integer}
  under: [Twin, None, Annotations, Guarded]
  rules:
    - strategy: FieldsToScalar
      fieldsToScalar:
        hubFields: {site: spec.place.site, wing: spec.place.wing}
        spokePath: spec.place
        pattern: ^(?P<site>.+)/(?P<wing>[^/]+)$
        joinTemplate: "{{.site}}/{{.wing}}"
        losslessOverride: true
  steps:
    - &placed {apply: v2, spec: {place: {site: depot}, shelves: 2}}
    - &held {patch: v1, metadata: {finalizers: [example.test/old]}}
    - {<<: *placed, times: 4, keeps: &all [/spec, /metadata/generation]}
    - {reads: v2, spec: {place: {site: depot, wing: main}, shelves: 2}}

- case: an unchanged manifest is applied again under a CEL rule that fails on partial objects
  versions:
    v1: {minutes: integer, shelves: integer}
    v2: {hour: integer, minute: integer=15, shelves: integer}
  stored: [v1, v2]
  under: [Twin, Annotations]
  rules:
    - strategy: CEL
      cel:
        hubPaths: [spec.hour, spec.minute]
        spokePaths: [spec.minutes]
        hubToSpoke: '{"spec.minutes": self.spec.hour * 60 + self.spec.minute}'
        spokeToHub: '{"spec.hour": self.spec.minutes / 60, "spec.minute": self.spec.minutes % 60}'
  steps:
    # Nobody owns the minute.
    - &timed {apply: v2, spec: {hour: 2, shelves: 2}}
    - *held
    - {<<: *timed, times: 3, keeps: *all}
    - {reads: v2, spec: {hour: 2, minute: 15, shelves: 2}}
    - {<<: *timed, name: labelled, metadata: &labels {labels: {app: depot}}}
    - {<<: *held, name: labelled}
    - {<<: *timed, name: labelled, metadata: *labels, times: 3, keeps: *all}
    # Another manager does.
    - {apply: v2, as: clock, spec: {minute: 45}}
    - {<<: *timed, times: 3, keeps: *all}
    - {reads: v2, spec: {hour: 2, minute: 45, shelves: 2}}
    - {apply: v2, name: labelled, as: clock, spec: {minute: 45}}
    - {<<: *timed, name: labelled, metadata: *labels, times: 3, keeps: *all}
    - {reads: v2, name: labelled, spec: {hour: 2, minute: 45, shelves: 2}}

- case: an unchanged manifest is applied again under a condition on a field that it lacks
  versions:
    v1: {access: string=keypad, keypadCode: integer, shelves: integer}
    v2: {access: string=keypad, code: integer, shelves: integer}
  stored: [v1, v2]
  under: [Twin, Annotations]
  rules:
    - strategy: FieldRename
      when: {path: spec.access, equals: keypad}
      fieldRename: {hubPath: spec.code, spokePath: spec.keypadCode}
  steps:
    # Nobody owns the tested field.
    - &coded {apply: v2, spec: {code: 1234, shelves: 2}}
    - *held
    - {<<: *coded, times: 3, keeps: *all}
    - {<<: *coded, name: labelled, metadata: *labels}
    - {<<: *held, name: labelled}
    - {<<: *coded, name: labelled, metadata: *labels, times: 3, keeps: *all}
    # Another manager does, at either version.
    - {apply: v2, as: security, spec: {access: keypad}}
    - {<<: *coded, times: 3, keeps: *all}
    - {apply: v1, name: labelled, as: security, spec: {access: keypad}}
    - {<<: *coded, name: labelled, metadata: *labels, times: 3, keeps: *all}
    - {reads: v2, spec: &keypad {access: keypad, code: 1234, shelves: 2}}
    - {reads: v2, name: labelled, spec: *keypad}

- case: an applier drops its block, in which another manager owns a hidden field
  versions:
    v1: {shelves: integer, alarm: {tone: string}}
    v2: {shelves: integer, alarm: {tone: string, phone: string}}
  stored: [v1, v2]
  under: [Twin, Annotations, Guarded]
  steps:
    - {apply: v2, as: security, spec: {alarm: {phone: "555"}}}
    - {apply: v1, spec: {shelves: 2, alarm: {tone: bell}}}
    - {apply: v1, spec: {shelves: 2}}
    - {reads: v2, spec: {shelves: 2, alarm: {phone: "555"}}}

- case: an empty selector is applied
  versions:
    v1: {tags: &tags {schema: {type: object, additionalProperties: {type: string}}}, shelves: integer}
    v2: {selector: {matchTags: *tags}, shelves: integer}
  stored: [v1]
  under: [Twin, None, Annotations]
  rules: [{strategy: FieldRename, fieldRename: {hubPath: spec.selector.matchTags, spokePath: spec.tags}}]
  steps:
    - {create: v2, name: made, spec: &empty {selector: {}, shelves: 2}}
    - {reads: v2, name: made, spec: *empty, only: [Twin, Annotations]}
    # Without preservation, storage has no place for it.
    - {reads: v2, name: made, spec: {shelves: 2}, only: [None]}
    - {apply: v2, name: again, spec: *empty}
    - {<<: *held, name: again}
    - {apply: v2, name: again, spec: *empty}
    - {reads: v2, name: again, spec: *empty, only: [Twin, Annotations]}
    - {apply: v2, spec: &filled {selector: {matchTags: {size: large}}, shelves: 2}}
    - *held
    # With one version too, the apiserver makes a null of what an apply empties, and then refuses it.
    - {apply: v2, spec: {selector: {matchTags: {}}, shelves: 2}, refused: &nulled 'must be of type object: "null"'}
    - {reads: v2, spec: *filled}
    - {apply: v2, spec: *empty, refused: *nulled, only: [Twin, Annotations]}
    # Without preservation the null has no place at v1 either, so this ends as the create does.
    - {apply: v2, spec: *empty, only: [None]}
    - {reads: v2, spec: {shelves: 2}, only: [None]}
    - {apply: v2, spec: *filled, only: [None]}
    - {reads: v2, spec: *filled}
    - {apply: v2, spec: {shelves: 2}}
    - {reads: v2, spec: {shelves: 2}}
    - {apply: v2, name: bare, spec: {selector: {matchTags: {size: large}}}}
    - {<<: *held, name: bare}
    - {apply: v2, name: bare, spec: {}, refused: *nulled}
    - {reads: v2, name: bare, spec: {selector: {matchTags: {size: large}}}}

- case: a patch empties a block that only the newer version has
  versions: &framed
    v1: {width: string, depth: string, remark: string}
    v2: {frame: {width: string, depth: string, metal: string, paint: string}, remark: string}
  stored: [v1, v2]
  under: [Twin, Annotations]
  rules: &unframing
    - {strategy: FieldRename, fieldRename: {hubPath: spec.frame.width, spokePath: spec.width}}
    - {strategy: FieldRename, fieldRename: {hubPath: spec.frame.depth, spokePath: spec.depth}}
  steps:
    - {create: v2, spec: {frame: {metal: steel}}}
    - {apply: v1, as: old, spec: {remark: new}}
    - {patch: v2, spec: {frame: {metal: null}}}
    - {apply: v1, as: old, spec: {remark: used}}
    - {apply: v2, spec: {frame: {paint: red}}}
    - {apply: v2, spec: {frame: {depth: deep}}}
    - {reads: v2, spec: {frame: {depth: deep}, remark: used}}
    # The block is its creator's, so it stays, and is null once its last field has gone.
    - {apply: v2, spec: {remark: used}, refused: *nulled}
    - {reads: v2, spec: {frame: {depth: deep}, remark: used}}

- case: an applier at the older version drops the last field of a block that it cannot see
  versions: *framed
  stored: [v1, v2]
  under: [Annotations, Guarded]
  rules: *unframing
  steps:
    - {create: v2, spec: {frame: {metal: steel}}}
    - {apply: v1, spec: {depth: deep, remark: new}}
    - {patch: v2, spec: {frame: {metal: null}}}
    - {apply: v1, spec: {remark: used}}
    - {reads: v1, spec: {remark: used}}
    - {apply: v1, spec: {width: wide}}
    - {reads: v2, spec: {frame: {width: wide}}}

- case: an applier drops the last item of a list that another manager made
  versions: {v1: {slots: [{row*: integer}], shelves: integer}, v2: {slots: [{row*: integer, tenant: string}], shelves: integer}}
  under: [Twin, Annotations]
  steps:
    - {create: v2, spec: {slots: [{row: 1}]}}
    - {apply: v2, spec: {shelves: 2, slots: [&let {row: 2, tenant: ada}]}}
    - {patch: v1, ops: [{op: remove, path: /spec/slots/0}]}
    - {apply: v2, spec: {shelves: 2}, refused: 'must be of type array: "null"'}
    - {reads: v2, spec: {shelves: 2, slots: [*let]}}
