# Keys are out of order, and numbers oddly spelled, wherever that could reach a digest or a stored value.
hub:
  spec:
    zone: string
    weight: number
    limits: {z: number, a: number}
    document: {$open: true}
    notes: {$open: true}
    timeout: string
    ports: {"[]": {protocol: string, port: integer, hidden: {$open: true}}, $keys: [protocol, port]}
    hosts: [{z: number, a: string, hidden: string}]
    tuning: {z: number, a: number, $default: {z: 1.50, a: 2}}
spoke:
  spec:
    zone: string
    weight: number
    document: string
    timeoutSeconds: integer
    ports: {"[]": {protocol: string, port: integer}, $keys: [protocol, port]}
    hosts: [{z: number, a: string}]
rules:
  hubVersion: v2
  preservation: Annotations
  spokes:
    - version: v1
      rules:
        - {strategy: NumericScale, numericScale: {hubPath: spec.weight, spokePath: spec.weight, factor: 2.50}}
        - {strategy: Constant, constant: {path: spec.limits, existsOn: Hub, value: {z: 1.50, a: 1e2}}}
        - {strategy: EmbeddedDocument, embeddedDocument: {hubPath: spec.document, spokePath: spec.document}}
        - {strategy: ToAnnotation, toAnnotation: {hubPath: spec.notes, key: notes, restoreOnReverse: true}}
        - strategy: Switch
          switch:
            cases:
              - rules: [{strategy: Duration, duration: {spokePath: spec.timeoutSeconds, hubPath: spec.timeout}}]
