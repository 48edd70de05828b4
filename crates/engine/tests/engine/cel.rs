//! CEL's libraries: their values, the calls that analysis refuses, and their cost.

use conversion_engine::{Code, plan_for_live};
use serde_json::{Value, json};

use crate::fixture::{HUB, Pair, SPOKE, widget};

/// An expression, `=>`, and its value in JSON or `fails`. The evaluator of Kubernetes 1.34 gives the same.
const AS_IN_KUBERNETES: &str = r#"
timestamp('2030-01-01T02:00:00+02:00').getHours() => 0
timestamp('2030-01-01T01:00:00+02:00').getFullYear() => 2029
timestamp('2030-01-01T01:00:00+02:00').getDayOfYear() => 364
timestamp('2030-07-01T00:00:00Z').getHours('Europe/Berlin') => 2
timestamp('2030-01-01T00:00:00Z').getMinutes('Asia/Kathmandu') => 45
timestamp('2030-01-01T05:00:00+05:00').getHours('+02:00') => 2
timestamp('2030-01-01T00:00:00Z').getDate('-00:30') => 31
timestamp(0).getHours('Mars/Base') => fails
string(timestamp('2030-01-01T02:00:00.120+02:00')) => "2030-01-01T02:00:00.12+02:00"
string(timestamp('2030-01-01T2:00:10,0Z')) => "2030-01-01T02:00:10Z"
duration('2m' + '30') => fails
duration('1h' + '1d') => fails
duration('1e3' + 's') => fails
duration('5µs') => 5000
int(duration('-1.5h')) => -5400000000000
duration('90m').getHours() => 1

[1, 2, 2].indexOf(2) => 1
[1, 2, 2].lastIndexOf(2) => 2
[1].indexOf(3) => -1
[[1, 2].first().value(), [1, 2].last().value(), [].first().orValue(0)] => [1, 2, 0]
[[1, 1, 2].isSorted(), ['b', 'a'].isSorted()] => [true, false]
[[3, 1, 2].min(), [3, 1, 2].max(), [3, 1, 2].sum(), [].sum()] => [1, 3, 6, 0]
[duration('1s'), duration('2s')].sum() => 3000000000
[].max() => fails
[9223372036854775807, 1].sum() => fails
dyn(['a']).sum() => fails
[3, 1, 3].distinct().sort().reverse() => [3, 1]
['ccc', 'a', 'bb'].sortBy(s, size(s)) => ["a", "bb", "ccc"]
[[1], [2, 3]].flatten().slice(1, 3) => [2, 3]
[1].slice(0, 2) => fails
[lists.range(3), lists.range(-1)] => [[0, 1, 2], []]
[sets.contains([1, 2], [2]), sets.contains([2], [1, 2]), sets.intersects([1], [])] => [true, false, false]
[sets.equivalent([1, 2], [2, 1, 1]), sets.equivalent([1, 2], [1])] => [true, false]

['éaéa'.indexOf('a', 2), 'éaéa'.lastIndexOf('a', 2), 'ab'.indexOf('a', 9), ''.lastIndexOf('a')] => [3, 1, -1, -1]
'a'.indexOf('a', -1) => fails
'a,b,c'.split(',', 2).join('-').replace('-', '+', 1).upperAscii() => "A+B,C"
'%s is %d, or %x'.format(['n', 255, 255]) => "n is 255, or ff"
strings.quote('a"') => "\"a\\\"\""
['a12b3'.find('[0-9]+'), 'ab'.find('[0-9]+')] => ["12", ""]
['a12b3'.findAll('[0-9]+'), 'a12b3'.findAll('[0-9]', 2), 'ab'.findAll('a*')] => [["12", "3"], ["1", "2"], ["a", ""]]
['é'.matches('^' + '\\w'), matches('a{', 'a' + '{')] => [false, true]
'a'.find('(' + '') => fails

[5, 6].all(i, v, v == i + 5) => true
[0, 1].exists(i, v, 1 / v == 1) => true
[0, 1].all(i, v, 1 / v == 1) => fails
[{'a': 1, 'b': 1}.existsOne(k, v, v == 1), {'a': 1, 'b': 1}.exists_one(k, v, k == 'a')] => [false, true]
[5, 6, 7].transformList(i, v, i != 1, i * v) => [0, 14]
[[1, 2], [3]].transformList(i, v, v.transformList(j, v, i + j + v)) => [[1, 3], [4]]
{'a': 1, 'b': 2}.transformMap(k, v, v > 1, v * 2) => {"b": 4}
{'a': 'x', 'b': 'y'}.transformMapEntry(k, v, {v: k}) => {"x": "a", "y": "b"}
['x', 'x'].transformMapEntry(i, v, {v: i}) => fails
[optional.of(1).orValue(1 / 0), optional.of(1).or(optional.of(1 / 0)).value(), optional.none().orValue(1 + 1)] => [1, 1, 2]
[[optional.of(1), optional.none()].unwrapOpt(), optional.unwrap([optional.of(2)])] => [[1], [2]]
[{'a': dyn(null)}.?a.b.hasValue(), {'a': {'b': true}}[?'a'].?b.value(), optional.of({'a': true}).?a.value()] => [false, true, true]
[optional.ofNonZeroValue(timestamp(0)).hasValue(), bool('T')] => [true, true]
[has({'a': dyn(null)}.?a.b), has({'a': {'b': 1}}.?a.b)] => [false, true]
[1 < 1.5, 2u > 1, -1 < 0u] => [true, true, true]

[quantity('2Gi').asInteger(), quantity('1.5k').add(1).sub(quantity('1k')).asInteger()] => [2147483648, 501]
[quantity('1.0').isInteger(), quantity('1000m').isInteger(), quantity('1.5Gi').isInteger()] => [false, false, false]
quantity('500m').asInteger() => fails
quantity('1.5Gi').asApproximateFloat() => 1610612736
[quantity('1Ki') == quantity('1024'), quantity('0.1n') == quantity('1n'), quantity('9Ei') == quantity('10Ei')] => [true, true, true]
[quantity('1M').isLessThan(quantity('1Mi')), quantity('1e30').isGreaterThan(quantity('1E'))] => [true, true]
[quantity('1').compareTo(quantity('2')), sign(quantity('-1m'))] => [-1, -1]
['1K', '', '1 ', '1e', '+.5e-3', '1e999999999'].map(q, isQuantity(q)) => [false, false, false, false, true, true]
quantity('1K') => fails

[semver('1.2.3').major(), semver('v1.02', true).minor(), semver('1.2.3-a+b').patch()] => [1, 2, 3]
[isSemver('1.2'), isSemver('1.2', true), isSemver('1.2-a', true), isSemver('1.2.3-01')] => [false, true, false, false]
[semver('1.0.0-a.2').isLessThan(semver('1.0.0-a.10')), semver('1.0.0+a') == semver('1.0.0+b')] => [true, true]
semver('1.0.0').compareTo(dyn(quantity('1'))) => fails

[url('HTTPS://u@[::1]:80/a b?k=1&k=a+b#f')].map(u, [u.getScheme(), u.getHost(), u.getHostname(), u.getPort(), u.getEscapedPath()]) => [["https", "[::1]:80", "::1", "80", "/a%20b"]]
url('/p?k=1&k=a+b&bad=%zz&e#f').getQuery() => {"k": ["1", "a b"], "e": [""]}
url('https://Example.com:443/a/../%2F').getEscapedPath() => "/a/../%2F"
['/a', 'a/b', 'https://a:b', 'mailto:a', 'https://a b', ''].map(u, isURL(u)) => [true, false, false, true, false, false]
url('example.com') => fails

['1.2.3.4', '01.2.3.4', '::ffff:1.2.3.4', 'fe80::1%eth0'].map(ip, isIP(ip)) => [true, false, false, false]
[ip.isCanonical('2001:db8::1'), ip.isCanonical('2001:DB8::1'), type(ip('::')) == net.IP] => [true, false, true]
[ip('::1').family(), cidr('10.1.2.3/8').prefixLength()] => [6, 8]
[ip('::').isUnspecified(), ip('127.1.1.1').isLoopback(), ip('fe80::1').isLinkLocalUnicast()] => [true, true, true]
[ip('224.0.0.1').isLinkLocalMulticast(), ip('10.0.0.1').isGlobalUnicast(), ip('255.255.255.255').isGlobalUnicast()] => [true, true, false]
[string(cidr('10.1.2.3/8').masked()), string(cidr('10.1.2.3/8').ip())] => ["10.0.0.0/8", "10.1.2.3"]
[cidr('10.0.0.0/8').containsIP('10.9.9.9'), cidr('10.0.0.0/8').containsCIDR(cidr('10.0.0.0/7')), isCIDR('10.0.0.0/08')] => [true, false, false]
cidr('10.0.0.0/8').containsIP('ten') => fails

['a-1', 'A', 'a.b', 'a-'].map(s, format.dns1123Label().validate(s).hasValue()) => [false, true, true, true]
[format.dns1035Label().validate('1a').hasValue(), format.dns1123SubdomainPrefix().validate('a.b-').hasValue()] => [true, false]
['a.b/C_d', 'a/b/c'].map(s, format.named('qualifiedName').value().validate(s).hasValue()) => [false, true]
[format.date().validate('2023-02-29').hasValue(), format.byte().validate('YQ==').hasValue(), format.named('x').hasValue()] => [true, false, false]
"#;

/// Where Kubernetes refuses the expression, or gives another value. `docs/reference/cel.md` lists these.
const UNLIKE_KUBERNETES: &str = r"
[1, 'a'].size() => 2
'%.1f %d'.format([2048.0, 3.0]) == '2048.0 3' => true
string(5000000.0) == '5000000' => true
'ab'.reverse() == 'ba' => true
{'b': 1, 'a': 2, 'c': 3}.transformList(k, v, v) => [2, 1, 3]
'%.999999999f'.format([1.0]) => fails
";

fn rule(expression: &str) -> Pair {
    let block = json!({"hubPaths": ["spec.a"], "spokePaths": ["spec.b"], "hubToSpoke": format!("{{'spec.b': {expression}}}"), "spokeToHub": "{}"});
    let rule = json!({"strategy": "CEL", "cel": block, "acknowledgeLossy": true});
    Pair::of(&json!({"hub": {"a": "any"}, "spoke": {"b": "any"}, "rules": [rule]}))
}

/// `$` in the expression stands for the input.
fn evaluate_on(expression: &str, input: &Value) -> Result<Value, String> {
    let plan = rule(&expression.replace('$', "self.spec.a")).plan();
    let converted = plan.convert_value(&widget(HUB, &json!({"a": input})), SPOKE);
    converted.map(|object| object["spec"]["b"].clone()).map_err(|error| error.to_string())
}

#[test]
fn expressions_give_their_values() {
    let rows = AS_IN_KUBERNETES.lines().chain(UNLIKE_KUBERNETES.lines()).filter(|row| !row.is_empty());
    for row in rows {
        let (expression, expected) = row.split_once(" => ").unwrap();
        let result = evaluate_on(expression, &json!(0));
        if expected == "fails" {
            assert!(result.is_err_and(|error| error.contains("the expression failed")), "{row}");
        } else {
            assert_eq!(result, Ok(serde_json::from_str(expected).unwrap()), "{expression}");
        }
    }
}

#[test]
fn a_call_that_cannot_work_is_a_finding() {
    for (expression, says) in [
        ("[1].frist()", "did you mean `first`?"),
        ("_hidden(1)", "no function `_hidden`"),
        ("sets.contain([1], [1])", "did you mean `sets.contains`?"),
        ("sets.contains([1])", "write `sets.contains(_, _)`"),
        ("of(1)", "no function `of`"),
        ("authorizer.path('/')", "no function `path`"),
        ("trim('a')", "write `_.trim()`"),
        ("quantity('1').sign()", "write `sign(_)`"),
        ("'a'.substring()", "write `_.substring(_)` or `_.substring(_, _)`"),
        ("[1].map(x, x.size(1))", "cannot be called as `_.size(_)`"),
        ("[1].transformList(x, x)", "write `_.transformList(_, _, _)`"),
        ("[1].all(x, x, true)", "two different variable names"),
        ("[1].all(i, v, true) && v", "no variable `v`"),
        ("'a'.findAll('(', 1)", "pattern is not valid"),
        ("duration('2m30')", "not a duration"),
        ("timestamp('2030-01-01')", "`timestamp` cannot read"),
        ("Widget{size: 1}", "no message type"),
    ] {
        let analysis = rule(expression).analyze();
        let error = analysis.errors().next().unwrap_or_else(|| panic!("{expression} is accepted"));
        assert!([Code::InvalidParameter, Code::FailingCall].contains(&error.code), "{expression}");
        assert!(error.to_string().contains(says), "{expression}: {error}");
    }
}

#[test]
fn wired_rules_go_on_working_beside_a_call_that_fails() {
    for call in ["trim('a')", "of(1)", "duration('2m30')", "Widget{size: 1}"] {
        let pair = rule(&format!("self.spec.a == 0 ? 7 : {call}"));
        assert!(pair.analyze().errors().any(|error| error.code == Code::FailingCall), "{call}");
        let plan = plan_for_live(&pair.rules, &pair.schemas, &pair.schemas).unwrap();
        let convert = |a: u8| plan.convert_value(&widget(HUB, &json!({"a": a})), SPOKE);
        assert_eq!(convert(0).unwrap()["spec"]["b"], 7);
        assert!(convert(1).unwrap_err().to_string().contains("the expression failed"));
    }
}

fn numbers(count: usize) -> Value {
    (0..count).collect()
}

#[test]
fn costly_calls_are_refused() {
    let (few, many) = (numbers(10_000), numbers(150_000));
    let (text, long_text) = (json!("1".repeat(100_000)), json!("&".repeat(2_100_000)));
    let copies = format!("[{}].size()", ["$"; 20].join(", "));
    let quotes = (0..25).fold("'\"'".to_owned(), |inner, _| format!("strings.quote({inner})"));
    let doubling = format!("optional.of($){}.hasValue()", ".optMap(x, [x, x])".repeat(12));
    for (expression, input) in [
        ("lists.range(9223372036854775807)", &few),
        ("lists.range(2000).map(i, lists.range(2000).size())", &few),
        ("$.distinct()", &few),
        ("$.sort()", &many),
        (
            "$.sortBy(x, 'a key that takes some time to compare with another one that is just the same')",
            &numbers(30_000),
        ),
        ("sets.contains($, $)", &few),
        ("sets.equivalent($, $)", &few),
        ("sets.intersects($, $)", &few),
        ("$.all(x, $.sum() > 0)", &few),
        ("$.all(x, $.indexOf(x) >= 0)", &few),
        ("$.all(i, x, $.all(j, y, true))", &few),
        ("$.transformMap(i, x, $).size()", &few),
        ("$.all(x, self.?spec.a.hasValue())", &few),
        ("[[$]].all(l, $.all(x, l[?0].hasValue()))", &few),
        ("[optional.of({'all': $, 'n': 1})].all(o, $.all(x, o.n.hasValue()))", &few),
        ("[optional.of({'n': {'all': $}})].all(o, $.all(x, has(o.n.all)))", &few),
        ("'%s'.format([$.map(x, 1e300)])", &numbers(100_000)),
        ("$.split('').join($)", &text),
        ("$.replace('', $)", &text),
        ("$.split('')", &long_text),
        ("url('/?' + $).getQuery()", &long_text),
        ("lists.range(1000).all(i, size($) > 0)", &text),
        ("$.findAll('1|2{1000}')", &json!("1".repeat(10_000))),
        ("$.find('(1?){1000}2{1000}')", &text),
        ("$.matches('(1?){1000}2{1000}')", &text),
        ("'a'.matches($)", &text),
        ("lists.range(2000).all(i, !'a'.matches(string(i)))", &few),
        ("isQuantity($)", &text),
        ("quantity('1e-2000000000')", &few),
        ("quantity('1e2000000000').add(1)", &few),
        ("quantity('1e2000000000').isLessThan(quantity('1'))", &few),
        ("quantity('1e2000000000') == quantity('1')", &few),
        (&copies, &many),
        (&quotes, &few),
        (&doubling, &few),
    ] {
        let result = evaluate_on(expression, input).map(|_| "a value");
        assert!(result.as_ref().is_err_and(|error| error.contains("costs more than")), "{expression}: {result:?}");
    }
}

#[test]
fn work_in_proportion_to_a_long_list_is_allowed() {
    for expression in [
        "lists.range(size($)).map(i, $[i]).sort().size()",
        "$.transformMap(i, x, $[i]).size()",
        "$.filter(i, $[?i].hasValue() && !self.?spec.?a.?b.hasValue()).size()",
        "$.map(x, string(x)).filter(s, s.matches('^[0-9]{1,63}')).join(',').split(',').size()",
    ] {
        assert_eq!(evaluate_on(expression, &numbers(10_000)), Ok(json!(10_000)), "{expression}");
    }
}

#[test]
fn the_longest_chains_fit_on_the_stack() {
    let chains =
        [("'a'", ".replace('a', 'a')"), ("optional.none()", ".or(optional.of(1))"), ("[1]", ".transformList(i, v, v)")];
    for (start, link) in chains {
        let chain = |links: usize| format!("type({start}{})", link.repeat(links));
        let longest =
            (1..128).collect::<Vec<_>>().partition_point(|links| rule(&chain(*links)).analyze().plan.is_some());
        assert!(longest > 20 && evaluate_on(&chain(longest), &json!(0)).is_ok(), "{link}");
    }
}
