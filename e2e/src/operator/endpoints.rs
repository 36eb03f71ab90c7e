//! The operator's probes and metrics, and the starts that wait for them.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::replica::Operator;
use crate::wait::{TIMEOUT, eventually, eventually_eq};

impl Operator {
    /// Starts the process and waits until it is ready. It must not be running.
    pub async fn start(&mut self) {
        self.spawn();
        self.wait_ready().await;
    }

    /// Kills it if it runs, starts it again under the same `POD_NAME`, and waits until it is ready.
    pub async fn restart(&mut self) {
        self.kill();
        self.start().await;
    }

    /// [`restart`](Self::restart) with `args` in place of the earlier arguments.
    pub async fn restart_with(&mut self, args: &[&str]) {
        self.set_args(args);
        self.restart().await;
    }

    /// Where it serves HTTP, once its log says so. A log level that hides that line needs an `--http-addr` with a
    /// [`free_port`](crate::free_port).
    pub async fn address(&self) -> SocketAddr {
        let given = self.flag_values("--http-addr").pop().and_then(|address| address.parse::<SocketAddr>().ok());
        if let Some(address) = given.filter(|address| address.port() != 0) {
            return address;
        }
        let find = async || {
            self.assert_running();
            let log = self.current_log();
            // Splitting at a character after the digits proves that the line was written whole.
            let (port, _) = log.split_once("listening on 127.0.0.1:")?.1.split_once(|c: char| !c.is_ascii_digit())?;
            Some(SocketAddr::from(([127, 0, 0, 1], port.parse().ok()?)))
        };
        *self.address.get_or_init(|| eventually("the operator to log its address", find)).await
    }

    /// The status and body of a GET, such as of `/ready`.
    pub async fn http_get(&self, path: &str) -> (u16, String) {
        let address = self.address().await;
        eventually(&format!("the operator to answer {path}"), async || {
            self.assert_running();
            tokio::time::timeout(TIMEOUT, get(address, path)).await?
        })
        .await
    }

    /// Waits until `/ready` gives 200.
    pub async fn wait_ready(&self) {
        eventually("the operator to be ready", async || match self.http_get("/ready").await {
            (200, _) => Ok(()),
            unready => Err(unready),
        })
        .await;
    }

    /// Waits until `/ready` fails with a cause that contains `text`, and returns all the causes.
    pub async fn wait_unready(&self, text: &str) -> String {
        eventually(&format!("/ready to report {text:?}"), async || match self.http_get("/ready").await {
            (503, causes) if causes.contains(text) => Ok(causes),
            other => Err(other),
        })
        .await
    }

    /// The text of `/metrics`.
    pub async fn metrics(&self) -> String {
        let (status, text) = self.http_get("/metrics").await;
        assert_eq!(status, 200, "/metrics failed: {text}");
        text
    }

    /// The sum of the series of a metric that have all of `labels`; `None` if there is no such series.
    pub async fn metric(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        sum(&self.metrics().await, name, labels)
    }

    /// Whether it leads now.
    pub async fn is_leader(&self) -> bool {
        self.metric("reloader_leader", &[]).await == Some(1.0)
    }

    /// Waits until it leads.
    pub async fn wait_leading(&self) {
        eventually("the operator to lead", async || self.is_leader().await).await;
    }

    /// Waits until no workload is queued or being worked on. Timers do not count.
    pub async fn wait_idle(&self) {
        let depth = async || self.metric("reloader_workqueue_depth", &[]).await;
        eventually_eq("the depth of the operator's queue", Some(0.0), depth).await;
    }
}

/// In HTTP/1.0 the body is simply everything up to the end of the connection.
pub(crate) async fn get(address: SocketAddr, path: &str) -> Result<(u16, String)> {
    let mut socket = TcpStream::connect(address).await?;
    socket.write_all(format!("GET {path} HTTP/1.0\r\nHost: {address}\r\n\r\n").as_bytes()).await?;
    let mut reply = String::new();
    socket.read_to_string(&mut reply).await?;
    let (head, body) = reply.split_once("\r\n\r\n").context("an incomplete reply")?;
    Ok((head.split(' ').nth(1).context("no status")?.parse()?, body.into()))
}

fn sum(metrics: &str, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
    let values = metrics.lines().filter_map(|line| {
        let (series, value) = line.strip_prefix(name)?.rsplit_once(' ')?;
        let has =
            |(key, value): &(&str, &str)| ['{', ','].iter().any(|c| series.contains(&format!("{c}{key}=\"{value}\"")));
        let is_whole_name = series.is_empty() || series.starts_with('{');
        if is_whole_name && labels.iter().all(has) { value.parse::<f64>().ok() } else { None }
    });
    values.reduce(|sum, value| sum + value)
}

#[cfg(test)]
mod tests {
    use super::sum;

    #[test]
    fn a_metric_is_the_sum_of_the_series_with_its_whole_name_and_labels() {
        let text = "# TYPE a counter\na{ok=\"yes\",kind=\"x\"} 2\na{ok=\"no\",kind=\"x\"} 3\na_b 7\n";
        assert_eq!(sum(text, "a", &[]), Some(5.0));
        assert_eq!(sum(text, "a", &[("kind", "x"), ("ok", "no")]), Some(3.0));
        assert_eq!(sum(text, "a", &[("k", "no")]), None);
        assert_eq!(sum(text, "a_b", &[]), Some(7.0));
    }
}
