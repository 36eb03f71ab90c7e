//! What the leader keeps on its Lease.

use jiff::Timestamp;
use serde_json::Value;

use super::namespace::World;
use crate::manifest::ObjectRef;
use crate::wait::eventually;

impl World {
    /// The watermark on the Lease `reloader`; `null` while there is none.
    pub async fn watermark(&self) -> Value {
        let lease = self.get(&ObjectRef::new("coordination.k8s.io/v1", "Lease", "reloader")).await;
        let text = lease["metadata"]["annotations"]["reloader.rs/watermark"].as_str();
        text.map_or(Value::Null, |text| serde_json::from_str(text).expect("the watermark is JSON"))
    }

    /// Waits until the Lease says that `workload`, and every one before it, is accounted for.
    pub async fn wait_watermark(&self, workload: &ObjectRef) {
        let created = self.get(workload).await["metadata"]["creationTimestamp"].take();
        eventually(&format!("the watermark to cover {workload}"), async || {
            let mark = self.watermark().await;
            let time = |value: &Value| value.as_str()?.parse::<Timestamp>().ok();
            (time(&mark["time"])? > time(&created)? || !mark["also"].as_array()?.is_empty()).then_some(())
        })
        .await;
    }
}
