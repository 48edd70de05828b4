//! What every pod that the operator makes has in common: the settings of restricted Pod Security, and a `/tmp`.

use k8s_openapi::api::core::v1::{
    Capabilities, EmptyDirVolumeSource, PodSecurityContext, SeccompProfile, SecurityContext, Volume, VolumeMount,
};

pub fn pod_context() -> PodSecurityContext {
    let profile = SeccompProfile { type_: "RuntimeDefault".to_owned(), localhost_profile: None };
    PodSecurityContext { run_as_non_root: Some(true), seccomp_profile: Some(profile), ..Default::default() }
}

pub fn container_context() -> SecurityContext {
    SecurityContext {
        allow_privilege_escalation: Some(false),
        read_only_root_filesystem: Some(true),
        capabilities: Some(Capabilities { drop: Some(vec!["ALL".to_owned()]), add: None }),
        ..Default::default()
    }
}

/// This volume, and a writable one for `/tmp`.
pub fn volumes(read_only: Volume) -> Vec<Volume> {
    vec![
        read_only,
        Volume { name: "tmp".to_owned(), empty_dir: Some(EmptyDirVolumeSource::default()), ..Default::default() },
    ]
}

/// The mounts of [`volumes`].
pub fn mounts(read_only: &str, path: &str) -> Vec<VolumeMount> {
    let mount = |name: &str, path: &str| VolumeMount {
        name: name.to_owned(),
        mount_path: path.to_owned(),
        ..Default::default()
    };
    vec![VolumeMount { read_only: Some(true), ..mount(read_only, path) }, mount("tmp", "/tmp")]
}
