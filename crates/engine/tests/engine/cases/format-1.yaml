# One of each kind of entry and selector in format 1. Never edit `annotations`.
hub:
  time: string
  new: {deep: integer}
  filled: string
  keyed: {"[]": {id: integer, tag: string}, $keys: [id]}
  hidden: {"[]": {id: integer, tag: string}, $keys: [id]}
  set: {"[]": string, $x-kubernetes-list-type: set}
  plain: [{a: {$type: integer, $default: 1}, b: string, tag: string}]
  one: [{tag: string}]
  sorted: [{id: string}]
hubStatus: {ready: boolean}
spoke:
  seconds: integer
  filled: string
  keyed: [{id: integer}]
  plain: [{a: integer, b: string}]
  one: {}
  sorted: {"*": {}}
rules:
  - {strategy: Duration, duration: {hubPath: spec.time, spokePath: spec.seconds}}
  - {strategy: Fill, fill: {paths: [spec.filled], existsOn: Spoke, value: x}}
  - {strategy: SingletonArrayToObject, singletonArrayToObject: {hubPath: spec.one, spokePath: spec.one}}
  - {strategy: ArrayToMapByKey, arrayToMapByKey: {hubPath: spec.sorted, spokePath: spec.sorted, keyField: id}}
object:
  apiVersion: example.test/v2
  kind: Widget
  metadata: {name: w, uid: u}
  spec:
    time: 5m
    new: {deep: 9007199254740993}
    keyed: [{id: 1, tag: a}]
    hidden: [{id: 2, tag: b}]
    set: [c]
    plain: [{a: 1, b: é, tag: d}]
    one: [{tag: e}, {tag: f}]
    sorted: [{id: z}, {id: a}]
  status: {ready: true}
annotations:
  preserved.conversion.terasky.com/08a0987e9cd021ed: '{"v":1,"of":"v2","in":"v1","for":"d29be2c754ac1ea7","uid":"0bfe935e70c321c7","path":["status","ready"],"anchor":1,"do":{"set":true}}'
  preserved.conversion.terasky.com/2a30d35a986873f5: '{"v":1,"of":"v2","in":"v1","for":"d29be2c754ac1ea7","path":["spec","plain",{"content":[["09ad9fd2fb648cb2",0,1],["dcb51bee3abe167d",0,1]]},"tag"],"anchor":3,"do":{"set":"d"}}'
  preserved.conversion.terasky.com/48529928173994bb: '{"v":1,"of":"v2","in":"v1","for":"d29be2c754ac1ea7","path":["spec","one",{"only":null},"tag"],"anchor":3,"do":{"set":"e"}}'
  preserved.conversion.terasky.com/81001745fc0f35cb: '{"v":1,"of":"v2","in":"v1","for":"d29be2c754ac1ea7","path":["spec","set",{"content":[["879923da020d1533",0,1]]}],"anchor":1,"do":{"insert":{"at":0,"item":"c"}}}'
  preserved.conversion.terasky.com/85803cba834e58c4: '{"v":1,"of":"v2","in":"v1","for":"d29be2c754ac1ea7","path":["spec","new","deep"],"anchor":1,"do":{"set":9007199254740993}}'
  preserved.conversion.terasky.com/87ea9e7c15faa685: '{"v":1,"of":"v2","in":"v1","for":"d29be2c754ac1ea7","path":["spec","hidden",{"keys":{"id":2}},"tag"],"anchor":1,"do":{"set":"b"}}'
  preserved.conversion.terasky.com/87f754f109f4b9df: '{"v":1,"of":"v2","in":"v1","for":"d29be2c754ac1ea7","path":["spec","filled"],"anchor":1,"over":["ba2df4903a2c14e8"],"do":"unset"}'
  preserved.conversion.terasky.com/909557775408704e: '{"v":1,"of":"v2","in":"v1","for":"d29be2c754ac1ea7","path":["spec","keyed",{"keys":{"id":1}},"tag"],"anchor":3,"do":{"set":"a"}}'
  preserved.conversion.terasky.com/a3cafb0f97e09391: '{"v":1,"of":"v2","in":"v1","for":"d29be2c754ac1ea7","path":["spec","sorted"],"anchor":2,"do":{"order":[{"keys":{"id":"z"}},{"keys":{"id":"a"}}]}}'
  preserved.conversion.terasky.com/bb0dc195a6fefc1a: '{"v":1,"of":"v2","in":"v1","for":"d29be2c754ac1ea7","path":["spec","time"],"anchor":1,"over":["a7a0444893eb38a1"],"do":{"set":"5m"}}'
  preserved.conversion.terasky.com/c614a3d108d7d960: '{"v":1,"of":"v2","in":"v1","for":"d29be2c754ac1ea7","path":["spec","hidden",{"keys":{"id":2}}],"anchor":1,"do":{"insert":{"at":0,"item":{"id":2}}}}'
  preserved.conversion.terasky.com/d7622ac3ebfb4fbf: '{"v":1,"of":"v2","in":"v1","for":"d29be2c754ac1ea7","path":["spec","one",{"absent":1}],"anchor":1,"do":{"insert":{"at":1,"item":{"tag":"f"}}}}'
  preserved.conversion.terasky.com/under-cef3f3913a9ea298: '{"v":1,"of":"v2","in":"v1","under":"66599c2877f5e6f8"}'
# The stamp with all that it has gained since. Its sums are stored too, so they never change either.
stamp: '{"v":1,"of":"v2","in":"v1","under":"66599c2877f5e6f8","by":[35494601361,157712246354,219986743154,539520864132,576859161902,657440137899,663536927878,822789798772,887427144318,937606666072,1034868007631,1053831686497],"outline":{"at":"v1","lists":[[[null,["spec","keyed"]],{"rows":[[446870404641,0,0]],"down":{"columns":{"369744574570":201240097612}}}],[[null,["spec","plain"]],{"rows":[[692699268746,237615,0]],"down":{"columns":{"495874568142":0,"730679200401":906959767839},"defaulted":{"495874568142":94406810034}}}]],"items":[[617662210774,[[0,0],[]]],[16635242843,[[1,0],[]]]]}}'
