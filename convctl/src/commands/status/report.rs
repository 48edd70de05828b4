//! The state of the fleet. Its serialised form is the JSON report.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::cluster::RequestError;

#[derive(Debug, Serialize)]
pub struct Report {
    pub servers: Vec<Server>,
    pub configs: Vec<Config>,
    pub migrations: Vec<Migration>,
    pub problems: Vec<Problem>,
    pub unseen: Vec<RequestError>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Server {
    pub name: String,
    pub default: bool,
    pub ready: bool,
    pub replicas: i32,
    pub ready_replicas: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificate_expiry_time: Option<Timestamp>,
    /// Absent if they could not be listed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pods: Option<Vec<Pod>>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Pod {
    pub namespace: String,
    pub name: String,
    pub ready: bool,
    pub terminating: bool,
    /// Of the certificate that it presents.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificate_expiry_time: Option<Timestamp>,
    /// Absent if the pod could not be asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub loaded: Option<Vec<Loaded>>,
    /// Why it is not running, in the kubelet's word.
    #[serde(skip)]
    pub waiting: Option<String>,
}

/// An entry of a pod's `/debug/registry`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Loaded {
    #[serde(alias = "xrd")]
    pub target: String,
    pub ready: bool,
    pub wired: bool,
    pub revisions: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_error: Option<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Config {
    pub kind: &'static str,
    pub name: String,
    pub target: String,
    pub ready: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub assigned_server: Option<String>,
    /// Absent if the target is not wired, or could not be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wiring: Option<Wiring>,
    #[serde(skip)]
    pub is_target_seen: bool,
}

/// What the live target says, and which of that server's ready pods can answer it.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Wiring {
    pub server: String,
    pub path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    pub loaded_on: Vec<String>,
    pub missing_on: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Migration {
    pub name: String,
    pub target: String,
    pub phase: &'static str,
    pub total: i64,
    pub rewritten: i64,
    pub failed: i64,
}

#[derive(Debug, Serialize)]
pub struct Problem {
    /// `<kind>/<name>`.
    pub object: String,
    pub reason: String,
    pub message: String,
    pub remedy: String,
}
