//! Stands in for the load balancer in front of several apiservers.

use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::net::{TcpListener, TcpStream};

use crate::control_plane::ControlPlane;

/// Leads each connection to any apiserver that is ready.
pub(crate) async fn serve(socket: TcpListener, control_plane: Arc<ControlPlane>) {
    while let Ok((client, _)) = socket.accept().await {
        tokio::spawn(forward(client, Arc::clone(&control_plane)));
    }
}

async fn forward(mut client: TcpStream, control_plane: Arc<ControlPlane>) -> Result<()> {
    let address = fastrand::choice(control_plane.ready_addresses()).context("no apiserver is ready")?;
    let mut apiserver = TcpStream::connect(address).await?;
    for stream in [&client, &apiserver] {
        stream.set_nodelay(true)?;
    }
    tokio::io::copy_bidirectional(&mut client, &mut apiserver).await?;
    Ok(())
}
