- name: EnumRemap
  hub: {size: {$type: string, $enum: [Small, Large], $nullable: true}}
  spoke: {size: {$type: integer, $enum: [1, 2], $nullable: true}}
  rules: [{strategy: EnumRemap, enumRemap: {path: spec.size, mapping: [{hub: Small, spoke: 1}, {hub: Large, spoke: 2}]}}]
  lossless: [true, true]
  both: [[{size: Large}, {size: 2}], [{size: null}, {size: null}]]
  up: [[{size: 1.0}, {size: Small}], [{size: "1"}, "spec.size: the value is not in the rule's mapping (\"1\")"]]

- name: EnumRemap with a repeated value forgets
  hub: {v: {$type: string, $enum: [a, b, c]}}
  spoke: {v: {$type: string, $enum: [x]}}
  rules: [{strategy: EnumRemap, enumRemap: {path: spec.v, mapping: [{hub: a, spoke: x}, {hub: b, spoke: x}]}, acknowledgeLossy: true}]
  warnings: [InexactRoundTrip, RejectedValue]
  lossless: [false, false]
  up: [[{v: x}, {v: b}]]

- name: EnumRemap moves, keeps and falls back
  hub: {a: string}
  spoke: {b: string}
  rules:
    - strategy: EnumRemap
      enumRemap:
        hubPath: spec.a
        spokePath: spec.b
        mapping: [{hub: RSA, spoke: rsa}]
        onUnmappedHubValue: Keep
        onUnmappedSpokeValue: Fallback
        fallback: {hub: Other, spoke: other}
      acknowledgeLossy: true
  down: [[{a: new}, {b: new}]]
  up: [[{b: rsa}, {a: RSA}], [{b: new}, {a: Other}]]

- name: DefaultValue, Constant and Delete
  hub: {soak: integer, k: string}
  spoke: {edition: {name: string}, debug: boolean, k: string}
  rules:
    - {strategy: DefaultValue, defaultValue: {path: spec.soak, existsOn: Hub, default: 10}, acknowledgeLossy: true}
    - {strategy: Constant, constant: {path: spec.edition.name, existsOn: Spoke, value: classic}, acknowledgeLossy: true}
    - {strategy: Delete, delete: {path: spec.debug, existsOn: Spoke}, acknowledgeLossy: true}
  warnings: [InjectedValue]
  lossless: [false, false]
  both: [[{$none: true}, {$none: true}]]
  down: [[{soak: 45}, {edition: {name: classic}}]]
  up: [[{edition: {name: x}, debug: true}, {soak: 10}]]

- name: a literal must fit, and a loss must be acknowledged
  hub: {n: integer}
  spoke: {}
  rules: [{strategy: Constant, constant: {path: spec.n, existsOn: Hub, value: ten}}]
  errors: [InvalidLiteral, UnacknowledgedLoss]

- name: TypeCoerce between integer and string
  hub: {n: integer}
  spoke: {n: string}
  rules: [{strategy: TypeCoerce, typeCoerce: {path: spec.n}}]
  warnings: [InexactRoundTrip]
  lossless: [true, false]
  both: [[{n: 9007199254740993}, {n: "9007199254740993"}], [{n: -1000000}, {n: "-1000000"}], [{n: 0}, {n: "0"}]]
  up:
    - [{n: " +007 "}, {n: 7}]
    - [{n: "1e3"}, {n: 1000}]
    - [{n: "0x1p4"}, {n: 16}]
    - [{n: "5."}, {n: 5}]
    - [{n: "1_000"}, {n: 1000}]
    - [{n: "0x_1p1"}, {n: 2}]
    - [{n: "1__0"}, not a number]
    - [{n: "1_e3"}, not a number]
    - [{n: ".5"}, not whole]
    - [{n: ""}, not a number]
    - [{n: NaN}, not a number]
    - [{n: "1e999999999"}, not a number]
    - [{n: "1e30"}, does not fit]

- name: TypeCoerce rounds when told to
  hub: {n: number, t: number}
  spoke: {n: integer, t: integer}
  rules:
    - {strategy: TypeCoerce, typeCoerce: {path: spec.n, onFractionalInteger: Round}, acknowledgeLossy: true}
    - {strategy: TypeCoerce, typeCoerce: {path: spec.t, onFractionalInteger: Truncate}, acknowledgeLossy: true}
  lossless: [false, true]
  down: [[{n: -2.5, t: -2.9}, {n: -3, t: -2}]]

- name: TypeCoerce between boolean and number
  hub: {flag: boolean}
  spoke: {flag: integer}
  rules: [{strategy: TypeCoerce, typeCoerce: {path: spec.flag}}]
  lossless: [true, true]
  both: [[{flag: true}, {flag: 1}], [{flag: false}, {flag: 0}]]
  up: [[{flag: 2}, neither true nor false]]

- name: NumericScale is decimal
  hub: {a: number}
  spoke: {b: number}
  rules: [{strategy: NumericScale, numericScale: {hubPath: spec.a, spokePath: spec.b, factor: 0.1}}]
  lossless: [true, true]
  both: [[{a: 0.3}, {b: 3}]]

- name: NumericScale rounds to integers, and refuses to overflow
  hub: {mb: integer}
  spoke: {gb: integer}
  rules: [{strategy: NumericScale, numericScale: {hubPath: spec.mb, spokePath: spec.gb, factor: 60}, acknowledgeLossy: true}]
  lossless: [false, false]
  down: [[{mb: 90}, {gb: 2}], [{mb: -90}, {gb: -2}]]
  up: [[{gb: 9223372036854775807}, does not fit]]

- name: Quantity
  hub: {cpu: intOrString}
  spoke: {milli: integer}
  rules: [{strategy: Quantity, quantity: {hubPath: spec.cpu, spokePath: spec.milli}, acknowledgeLossy: true}]
  lossless: [true, false]
  both: [[{cpu: 750m}, {milli: 750}], [{cpu: 3k}, {milli: 3000000}], [{cpu: "0"}, {milli: 0}], [{cpu: "-2"}, {milli: -2000}]]
  down:
    - [{cpu: 2}, {milli: 2000}]
    - [{cpu: "0.75"}, {milli: 750}]
    - [{cpu: 1Ki}, {milli: 1024000}]
    - [{cpu: "12E-3"}, {milli: 12}]
    - [{cpu: "9007199254740993m"}, {milli: 9007199254740993}]
    - [{cpu: 100u}, finer than a thousandth]
    - [{cpu: 1E}, does not fit]
    - [{cpu: 1K}, not a quantity]
    - [{cpu: ""}, not a quantity]

- name: Duration
  hub: {seconds: integer}
  spoke: {time: string}
  rules: [{strategy: Duration, duration: {hubPath: spec.seconds, spokePath: spec.time}, acknowledgeLossy: true}]
  lossless: [false, true]
  both: [[{seconds: 5400}, {time: 1h30m0s}], [{seconds: -120}, {time: -2m0s}], [{seconds: 0}, {time: 0s}]]
  down: [[{seconds: 9999999999999}, 292 years]]
  up:
    - [{time: "0"}, {seconds: 0}]
    - [{time: .5m1000000µs}, {seconds: 31}]
    - [{time: 1500ms}, not whole]
    - [{time: 1d}, not a duration]
    - [{time: "5"}, not a duration]
    - [{time: 3000000h}, 292 years]

- name: Duration truncates and clamps
  hub: {seconds: {$type: integer, $format: int32, $minimum: 0}}
  spoke: {time: string}
  rules:
    - strategy: Duration
      duration: {hubPath: spec.seconds, spokePath: spec.time, onFractionalSeconds: Truncate, clamp: true}
      acknowledgeLossy: true
  lossless: [false, false]
  up: [[{time: 1m30.9s}, {seconds: 90}], [{time: 1000000h}, {seconds: 2147483647}], [{time: -1s}, {seconds: 0}]]

- name: ListJoin
  hub: {l: [string]}
  spoke: {text: string}
  rules: [{strategy: ListJoin, listJoin: {hubPath: spec.l, spokePath: spec.text, separator: ","}}]
  lossless: [true, true]
  both: [[{l: [a, "", " b"]}, {text: "a,, b"}], [{l: []}, {text: ""}]]
  down: [[{l: ["a,b"]}, would not split back], [{l: [""]}, would not split back]]

- name: ListSplit
  hub: {text: string}
  spoke: {l: [integer]}
  rules: [{strategy: ListSplit, listSplit: {hubPath: spec.text, spokePath: spec.l, separator: ""}}]
  warnings: [InexactRoundTrip]
  both: [[{text: "46"}, {l: [4, 6]}]]

- name: EmbeddedDocument
  hub: {config: {$open: true}}
  spoke: {config: string}
  rules: [{strategy: EmbeddedDocument, embeddedDocument: {hubPath: spec.config, spokePath: spec.config}, acknowledgeLossy: true}]
  lossless: [true, false]
  up:
    - [{config: "# comment\na:\n  grpc:\n  mode: on\n  port: 80\n"}, {config: {a: {grpc: null, mode: "on", port: 80}}}]
    - [{config: "a: [unclosed"}, not YAML]
    - [{config: "just text"}, does not have the types]

- name: Reference
  hub: {ref: {group: string, kind: string, name: string}}
  spoke: {ref: {apiVersion: string, kind: string, name: string, namespace: string}}
  rules:
    - {strategy: Reference, reference: {hubPath: spec.ref, spokePath: spec.ref, versions: {apps: v1, "": v1}}, acknowledgeLossy: true}
  warnings: [UnlistedGroup]
  both:
    - [{ref: {group: apps, name: n}}, {ref: {apiVersion: apps/v1, name: n, namespace: shop}}]
    - [{ref: {group: "", name: n}}, {ref: {apiVersion: v1, name: n, namespace: shop}}]
  down: [[{ref: {group: other}}, {ref: {namespace: shop}}]]
