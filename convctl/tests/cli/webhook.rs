//! A conversion webhook on loopback, to learn from and to compare with.
#![expect(clippy::unwrap_used, reason = "a helper of tests")]

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use conversion_engine::{Converter, PRESERVED_PREFIX};
use serde_json::{Value, json};

use crate::project::{Project, items};
use crate::sketch::yaml;

pub struct Webhook {
    pub port: u16,
}

impl Webhook {
    /// `answer` is given each review. If it has no answer, the connection is closed.
    pub fn raw(answer: impl Fn(&Value) -> Option<String> + Send + Sync + 'static) -> Self {
        let (listener, answer) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(answer));
        let port = listener.local_addr().unwrap().port();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let answer = Arc::clone(&answer);
                thread::spawn(move || serve(stream, &*answer));
            }
        });
        Self { port }
    }

    /// `convert` is given each object and the name of the version that is wanted. It need not set `apiVersion`.
    pub fn of(convert: impl Fn(Value, &str) -> Result<Value, String> + Send + Sync + 'static) -> Self {
        Self::raw(move |review| {
            let (request, wanted) = (&review["request"], review["request"]["desiredAPIVersion"].as_str()?);
            let one = |object: &Value| {
                let mut converted = convert(object.clone(), wanted.rsplit('/').next().unwrap())?;
                converted["apiVersion"] = wanted.into();
                Ok(converted)
            };
            Some(match items(&request["objects"]).map(one).collect::<Result<Value, String>>() {
                Ok(objects) => json!({"response": {"uid": request["uid"], "result": {"status": "Success"}, "convertedObjects": objects}}),
                Err(why) if why == "panic" => return None,
                Err(why) => json!({"response": {"uid": request["uid"], "result": {"status": "Failure", "message": why}}}),
            }.to_string())
        })
    }

    /// It converts by the project's config, and drops what that would preserve.
    pub fn by_rules(project: &Project) -> Self {
        let rules = serde_json::from_value(yaml(&project.read("config.yaml"))["spec"].take()).unwrap();
        let engine = Converter::new(&yaml(&project.read("crd.yaml")), &rules).unwrap_or_else(|error| panic!("{error}"));
        Self::of(move |object, to| {
            let mut converted =
                engine.plan().convert_value(&object, &format!("weaving.test/{to}")).map_err(|it| it.to_string())?;
            let annotations = converted.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut);
            if let Some(all) = annotations {
                all.retain(|key, _| !key.starts_with(PRESERVED_PREFIX));
            }
            Ok(converted)
        })
    }

    pub fn flags(&self) -> String {
        format!("--against http://127.0.0.1:{}/convert --against-rate 100000", self.port)
    }
}

/// Speaks HTTP, or one review a line.
fn serve(mut stream: TcpStream, answer: &dyn Fn(&Value) -> Option<String>) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    let (mut reader, mut length) = (BufReader::new(stream.try_clone().ok()?), 0);
    loop {
        let mut line = String::new();
        reader.read_line(&mut line).ok().filter(|read| *read > 0)?;
        if line.starts_with('{') {
            writeln!(stream, "{}", answer(&serde_json::from_str(&line).ok()?)?).ok()?;
        } else if let Some(value) = line.strip_prefix("content-length:") {
            length = value.trim().parse().ok()?;
        } else if line == "\r\n" {
            let mut body = vec![0; length];
            reader.read_exact(&mut body).ok()?;
            let reply = answer(&serde_json::from_slice(&body).ok()?)?;
            stream
                .write_all(format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{reply}", reply.len()).as_bytes())
                .ok()?;
        }
    }
}
