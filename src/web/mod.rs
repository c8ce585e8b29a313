//! The dashboard, the metrics and the status over HTTP, on the library's public interface alone.
//!
//! The server only reads, and has threads of its own, which end with the process.

mod access;
mod answers;
mod assets;
mod metrics;
mod monitor;
mod questions;
mod routes;

use std::net::TcpListener;
use std::sync::Arc;

pub use access::Access;
use actix_web::middleware::from_fn;
use actix_web::web::Data;
use actix_web::{App, HttpServer};
use joinflow::{Error, Result};
use monitor::Monitor;
pub use monitor::MonitoredJob;

/// A browser opens about six connections, so this serves several at once.
const MAX_CONNECTIONS: usize = 64;

/// An address that is taken, but not yet served.
pub struct Dashboard {
    listener: TcpListener,
    access: Access,
}

impl Dashboard {
    /// Binds the address before the job starts, so that no job starts without its dashboard.
    pub fn bind(access: &Access) -> Result<Self> {
        let listener = TcpListener::bind(access.address()?).map_err(|it| access.failure(it))?;
        Ok(Self { listener, access: access.clone() })
    }

    pub fn serve(self, job: MonitoredJob) -> Result<()> {
        let Self { listener, access } = self;
        let address = listener.local_addr().map_err(|error| access.failure(error))?;
        let (monitor, guard) = (Arc::new(Monitor::new(job)), Data::new(access));
        let sampled = monitor.clone();
        spawn("dashboard sampler", move || sampled.keep_sampling())?;
        let app = move || {
            App::new()
                .app_data(Data::from(monitor.clone()))
                .app_data(guard.clone())
                .wrap(from_fn(access::admit))
                .wrap(routes::headers())
                .configure(routes::configure)
        };
        spawn("dashboard", move || {
            let server = HttpServer::new(app).workers(1).max_connections(MAX_CONNECTIONS);
            // Slow answers must not keep the status waiting, or the page would take the job for stopped.
            let server = server.worker_max_blocking_threads(MAX_CONNECTIONS).disable_signals();
            let serve = async { server.listen(listener)?.run().await };
            if let Err(error) = actix_web::rt::System::new().block_on(serve) {
                tracing::warn!("the dashboard has stopped: {error}");
            }
        })?;
        tracing::info!("dashboard at http://{address}/");
        Ok(())
    }
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
    let spawned = std::thread::Builder::new().name(name.into()).spawn(work);
    let failure =
        |source| Error::Io { action: "start a thread for", path: "--listen".into(), source };
    spawned.map(drop).map_err(failure)
}
