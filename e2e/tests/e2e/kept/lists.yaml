# Kept data returns to its own item or to none, and an edit keeps what it did not touch.

- case: one of two items that look alike is removed
  versions:
    v1: {grants: [{door: integer}]}
    v2: {grants: [{door: integer, team: string}]}
    v3: {grants: [{door: integer, team: string, effect: string}]}
  stored: [v3]
  under: &both [Annotations, Guarded]
  config: {hubVersion: v3, spokes: [{version: v2}, {version: v1, against: v2}]}
  steps:
    # Nothing shows which of the two went.
    - {create: v3, spec: &alike {grants: [{door: 7, team: night}, {door: 7, effect: Bar}]}}
    - {patch: v1, ops: [{op: remove, path: /spec/grants/1}]}
    - {reads: v3, spec: {grants: [{door: 7}]}}
    - {create: v3, name: other, spec: *alike}
    - {patch: v1, name: other, ops: [{op: remove, path: /spec/grants/0}]}
    - {reads: v3, name: other, spec: {grants: [{door: 7}]}}

- case: items that differ only at the stored version are swapped there
  versions:
    v1: {doors: [{side: string, badge: string}]}
    v2: {doors: [{side: string, room: string}]}
  under: *both
  steps:
    - {create: v1, spec: {doors: [&staff {side: left, badge: staff}, &any {side: left, badge: any}]}}
    - {patch: v2, ops: [{op: add, path: /spec/doors/0/room, value: vault}, {op: add, path: /spec/doors/1/room, value: lobby}]}
    - {patch: v2, ops: [{op: move, from: /spec/doors/1, path: /spec/doors/0}]}
    - {reads: v2, spec: {doors: [{side: left, room: lobby}, {side: left, room: vault}]}}
    - {reads: v1, oneOf: [{doors: [*any, *staff]}, {doors: [&bare {side: left}, *bare]}]}
    - {patch: v2, ops: [{op: remove, path: /spec/doors/0}, {op: add, path: /spec/doors/-, value: {side: left, room: yard}}]}
    - {reads: v1, oneOf: [{doors: [*staff, *bare]}, {doors: [*bare, *bare]}]}

- case: an item is edited at the stored version to look like one that was removed
  versions:
    v1: {grants: [{door: integer}]}
    v2: {grants: [{door: integer, team: string}]}
  stored: [v1]
  under: [Guarded]
  steps:
    - {create: v2, spec: {grants: [{door: 1, team: visitors}, {door: 7, team: guards}]}}
    - {patch: v1, ops: [{op: remove, path: /spec/grants/0}]}
    - {reads: v2, spec: {grants: [{door: 7, team: guards}]}}
    - {patch: v1, ops: [{op: replace, path: /spec/grants/0/door, value: 1}]}
    - {reads: v2, oneOf: [{grants: [{door: 1, team: guards}]}, {grants: [{door: 1}]}]}

- case: a typed client respells zero values
  versions:
    v1: {users: [{login: string}], doors: [{side: string, glazed: boolean, hinge: {metal: string}}]}
    v2:
      users: [{login: string, group: string}]
      doors: [{side: string, glazed: boolean, hinge: {metal: string}, pin: string}]
  stored: [v1, v2]
  under: *both
  rules:
    - strategy: ForEach
      forEach: {hubItemsPath: spec.users, spokeItemsPath: spec.users, rules: [], filter: {hub: has(self.login)}}
  steps:
    - create: v2
      spec: {users: [{group: cleaners}], doors: [{side: left, glazed: false, hinge: {}, pin: "1"}, {side: right, pin: "2"}]}
    # Go's omitempty drops false and [], and a struct that is no pointer is always sent.
    - update: v1
      metadata: {labels: {seen: "yes"}}
      spec: {users: null, doors: [{side: left, hinge: {}}, {side: right, hinge: {}}]}
    - reads: v2
      spec: {users: [{group: cleaners}], doors: [{side: left, hinge: {}, pin: "1"}, {side: right, hinge: {}, pin: "2"}]}

- case: a second item takes the name of the first
  versions:
    v1: {keys: [{name!: string, cut: integer}]}
    v2: {keys: [{name!: string, cut: integer, copies: integer}]}
  under: *both
  steps:
    - {create: v2, spec: {keys: [{name: spare, cut: 1, copies: 4}]}}
    - {patch: v1, ops: [{op: add, path: /spec/keys/-, value: {name: spare, cut: 2}}]}
    - {reads: v2, spec: {keys: [{name: spare, cut: 1, copies: 4}, {name: spare, cut: 2}]}}

- case: the newer version has one more list key
  versions:
    v1: {slots: [{row*: integer, load: integer}]}
    v2: {slots: [{row*: integer, side*: string=Front, load: integer, tenant: string}]}
  stored: [v1, v2]
  steps:
    - {create: v2, spec: {slots: [{row: 3, side: Back, load: 10, tenant: ada}]}}
    - {patch: v1, ops: [{op: replace, path: /spec/slots/0/load, value: 20}]}
    - {reads: v2, spec: {slots: [{row: 3, side: Back, load: 20, tenant: ada}]}}

- case: a list of scalars grows beside a value that the version cannot show
  versions:
    v1: {rights: [{schema: {type: string, enum: [o, l]}}]}
    v2: {rights: [{schema: {type: string, enum: [Open, Lock, Inspect]}}]}
  stored: [v1, v2]
  rules:
    - strategy: ForEach
      forEach:
        hubItemsPath: spec.rights
        spokeItemsPath: spec.rights
        rules: [{strategy: EnumRemap, enumRemap: {path: ., mapping: [{hub: Open, spoke: o}, {hub: Lock, spoke: l}]}}]
  steps:
    - {create: v2, spec: {rights: [Open, Inspect]}}
    - {reads: v1, spec: {rights: [o]}}
    - {update: v1, spec: {rights: [o, l]}}
    - {reads: v2, spec: {rights: [Open, Inspect, Lock]}}

- case: the guard follows an edited item of a keyless list
  versions: &routes
    v1: {rules: [{host: string, port: integer}]}
    v2: {rules: [{host: string, port: integer, token: string}]}
  stored: [v1, v2]
  under: [Guarded]
  steps: &edits
    - {create: v2, spec: {rules: [{host: a, port: 1, token: ta}, {host: b, port: 2, token: tb}]}}
    - {patch: v1, ops: [{op: replace, path: /spec/rules/1/port, value: 3}]}
    - {reads: v2, spec: {rules: [{host: a, port: 1, token: ta}, {host: b, port: 3, token: tb}]}}
    - {update: v1, spec: {rules: [{host: a, port: 4}, {host: b, port: 3}]}}
    - {reads: v2, spec: {rules: [{host: a, port: 4, token: ta}, {host: b, port: 3, token: tb}]}}

- case: listKeys follows an edited item of a keyless list
  versions: *routes
  stored: [v1, v2]
  config: {listKeys: [{path: spec.rules, keys: [host]}]}
  steps: *edits

- case: a keyless list with hidden fields is warned of until it has listKeys
  versions: *routes
  steps:
    - warns: "[KeylessList]"
    - change: {config: {listKeys: [{path: spec.rules, keys: [host]}]}}
    - quiet: "[KeylessList]"

- case: a block is removed and added again at the stored version
  versions:
    v1: {delay: string, alarm: {armed: boolean, phone: string}}
    v2: {delaySeconds: integer, alarm: {armed: boolean}}
  under: [Guarded]
  rules: [{strategy: Duration, duration: {hubPath: spec.delaySeconds, spokePath: spec.delay}}]
  steps:
    - {create: v1, spec: {delay: shortly, alarm: {armed: true, phone: "555"}}}
    - {reads: v2, spec: {alarm: {armed: true}}}
    - {patch: v2, spec: {delaySeconds: 5, alarm: null}}
    - {reads: v1, spec: {delay: 5s}}
    - {patch: v2, spec: {delaySeconds: null, alarm: {armed: false}}}
    - {reads: v1, spec: {alarm: {armed: false}}}
