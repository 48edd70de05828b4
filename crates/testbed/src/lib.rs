//! A real Kubernetes control plane on loopback, for the end-to-end tests, the demo and benchmarks.
//!
//! [`Cluster`] runs etcd, kube-apiserver and kube-controller-manager. A stand-in for the kubelet runs each
//! webhook-server Pod as a local process, and a stand-in for kube-proxy leads the apiserver to a Service's ready
//! endpoints. [`Operator`] runs the operator against it. Nothing needs root, and nothing outlives this process.
//!
//! [`NodeBed`] is a second cluster, with a real kubelet and real containers, for the images and the chart.

pub mod chart;
pub mod http;

mod audit;
mod balancer;
mod cluster;
mod control_plane;
mod egress;
mod holding_proxy;
mod image;
mod janitor;
mod node;
mod node_bed;
mod object;
mod operator;
mod output;
mod pki;
mod process;
mod product;
mod programs;
mod relay;
mod sandbox;
mod setup;
mod traffic;
mod tripwire;
mod wait;

pub use audit::ApiCall;
pub use cluster::Cluster;
pub use control_plane::{Apiserver, Size};
pub use holding_proxy::HoldingProxy;
pub use image::write_image;
pub use node::Replica;
pub use node_bed::NodeBed;
pub use object::{Object, condition, documents};
pub use operator::{ADMISSION_SERVICE, OPERATOR_NAMESPACE, Operator};
pub use output::output_of;
pub use pki::{Authority, KeyPair};
pub use process::Process;
pub use product::{Product, cargo, workspace_root};
pub use programs::{Package, Programs};
pub use traffic::{Traffic, TrafficReport};
pub use tripwire::Tripwire;
pub use wait::eventually;

#[deprecated = "use HoldingProxy"]
pub type Roadblock = HoldingProxy;
