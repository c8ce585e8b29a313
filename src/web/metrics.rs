//! Encodes a job's status and activity as Prometheus metrics. Each scrape builds its registry anew,
//! so no stale series remains. The metrics' names are released.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;

use joinflow::Status;
use joinflow::report::{Activity, ClusterStatus, ProcessStatus, SourceStatus};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

type Labels = Vec<(&'static str, String)>;
type Samples = Vec<(Labels, f64)>;

fn by<T>(kind: &'static str, nodes: &BTreeMap<String, T>, value: fn(&T) -> u64) -> Samples {
    nodes.iter().map(|(name, node)| (vec![(kind, name.clone())], value(node) as f64)).collect()
}

struct Scrape(Registry);

impl Scrape {
    fn counter(&mut self, name: &str, help: &str, samples: Samples) {
        let family = Family::<Labels, Counter<f64, AtomicU64>>::default();
        samples.iter().for_each(|(labels, value)| _ = family.get_or_create(labels).inc_by(*value));
        self.0.register(name, help, family);
    }

    fn gauge(&mut self, name: &str, help: &str, samples: Samples) {
        let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
        samples.iter().for_each(|(labels, value)| _ = family.get_or_create(labels).set(*value));
        self.0.register(name, help, family);
    }

    fn committed(&mut self, status: &Status) {
        let Status { sources, joins, aggregates, sinks, .. } = status;
        for (name, help, total) in [
            ("commits", "Commits", status.commit),
            ("rejected_rows", "Rows rejected", status.rejected),
        ] {
            let counter = Counter::<u64>::default();
            counter.inc_by(total);
            self.0.register(name, help, counter);
        }
        self.counter("source_files", "Files read", by("source", sources, |it| it.files));
        self.counter("source_rows", "Rows read", by("source", sources, |it| it.rows));
        self.gauge("held_files", "Files held", by("source", sources, |it| it.held.len() as u64));
        let last_file = |(name, source): (&String, &SourceStatus)| {
            let time: jiff::Timestamp = source.last_seen.as_ref()?.parse().ok()?;
            Some((vec![("source", name.clone())], time.as_millisecond() as f64 / 1000.0))
        };
        let last_files = sources.iter().filter_map(last_file).collect();
        self.gauge("source_last_file_timestamp_seconds", "When the last file was read", last_files);
        let overdue = by("source", sources, |it| it.overdue.len() as u64);
        self.gauge("source_overdue", "Deliveries that are overdue", overdue);
        self.counter("join_emitted_rows", "Rows emitted", by("join", joins, |it| it.emitted));
        let unmatched = by("join", joins, |it| it.unmatched + it.unmatched_right);
        self.counter("join_unmatched_rows", "Rows that have no partner for good", unmatched);
        let waiting = by("join", joins, |it| it.waiting + it.waiting_right);
        self.gauge("join_waiting_rows", "Rows that have no partner yet", waiting);
        self.gauge("join_held_rows", "Right rows held", by("join", joins, |it| it.held_right));
        self.gauge("aggregate_groups", "Groups held", by("aggregate", aggregates, |it| it.groups));
        self.gauge("sink_rows", "Rows written, or in a table now", by("sink", sinks, |it| it.rows));
        let down = Gauge::<i64>::default();
        down.set(status.outages.len() as i64);
        self.0.register("unavailable_ends", "Sources and sinks that are down", down);
        let undelivered = Gauge::<i64>::default();
        undelivered.set(status.undelivered.as_ref().map_or(0, |it| it.events as i64));
        self.0.register("undelivered_events", "Events that wait for [notify]", undelivered);
    }

    fn cluster(&mut self, ClusterStatus { processes, waiting_for, .. }: &ClusterStatus) {
        let by = |value: fn(&ProcessStatus) -> u64| -> Samples {
            let sample =
                |it: &ProcessStatus| (vec![("process", it.address.clone())], value(it) as f64);
            processes.iter().map(sample).collect()
        };
        self.counter("process_read_bytes", "Input read", by(|it| it.read_bytes));
        self.counter("process_sent_bytes", "Rows sent to other processes", by(|it| it.sent_bytes));
        self.gauge("process_state_bytes", "Logs of state", by(|it| it.state_bytes));
        let missing = Gauge::<i64>::default();
        missing.set(waiting_for.len() as i64);
        self.0.register("missing_processes", "Processes that the cluster waits for", missing);
    }

    fn activity(&mut self, Activity { nodes, edges, .. }: &Activity) {
        let title = |node: usize| format!("{}.{}", nodes[node].kind, nodes[node].name);
        let (mut rows, mut blocked, mut loads) = (Vec::new(), Vec::new(), Vec::new());
        for edge in edges {
            let ends = [
                ("from", title(edge.from)),
                ("to", title(edge.to)),
                ("input", edge.input.to_string()),
            ];
            let labels: Labels = ends.into();
            rows.push((labels.clone(), edge.rows as f64));
            blocked.push((labels, edge.blocked_seconds));
        }
        for (index, node) in nodes.iter().enumerate() {
            loads.extend(node.reducer_rows.iter().enumerate().map(|(worker, &rows)| {
                (vec![("node", title(index)), ("worker", worker.to_string())], rows as f64)
            }));
        }
        self.counter("edge_rows", "Rows that have passed, committed or not", rows);
        self.counter("edge_blocked_seconds", "Time for which a sender waited for room", blocked);
        self.counter("reducer_rows", "Rows and partial groups received", loads);
    }
}

pub fn encode(status: &Status, activity: &Activity) -> String {
    let (mut scrape, mut text) = (Scrape(Registry::with_prefix("joinflow")), String::new());
    scrape.committed(status);
    status.cluster.iter().for_each(|cluster| scrape.cluster(cluster));
    scrape.activity(activity);
    prometheus_client::encoding::text::encode(&mut text, &scrape.0)
        .expect("writing to memory cannot fail");
    text
}
