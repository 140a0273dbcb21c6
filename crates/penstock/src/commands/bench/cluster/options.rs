use std::time::Duration;

use penstock_kube::{IMAGE, NAMESPACE, jobs::Settings};

use crate::commands::generate::period;

#[derive(clap::Args)]
pub struct ClusterOptions {
    /// Run the cells as Jobs on the nodes of the cluster that $KUBECONFIG names
    #[arg(long)]
    pub kube: bool,
    /// The nodes to measure, by their labels, such as role=lab,zone!=a [default: all]
    #[arg(long, value_name = "SELECTOR", requires = "kube")]
    nodes: Option<String>,
    /// Measure each cell on one of the nodes, and not on each
    #[arg(long, requires = "kube")]
    spread: bool,
    /// Put a topology's generator on one of these nodes
    #[arg(long, value_name = "SELECTOR", requires = "kube")]
    generator_nodes: Option<String>,
    /// Also use nodes with these taints
    #[arg(long, value_name = "KEY,...", value_delimiter = ',', value_parser = taint_key, requires = "kube")]
    tolerate: Vec<String>,
    /// Where the Jobs are made
    #[arg(long, value_name = "NAME", default_value = NAMESPACE, requires = "kube")]
    namespace: String,
    /// What they run
    #[arg(long, default_value = IMAGE, requires = "kube")]
    image: String,
    /// Of each pod with a device or a generator
    #[arg(long, value_name = "SIZE", default_value = "1Gi", requires = "kube")]
    memory: String,
    /// Of 2 MiB pages for each pod, such as 512Mi [default: none]
    #[arg(long, value_name = "SIZE", requires = "kube")]
    huge_pages: Option<String>,
    /// The longest wait for a pod to start, or for the API server to come back
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = period, requires = "kube")]
    patience: Duration,
}

fn taint_key(text: &str) -> Result<String, &'static str> {
    if text.contains([':', '=']) {
        Err("give only the key, with no value or effect")
    } else {
        Ok(text.into())
    }
}

impl ClusterOptions {
    /// All but `--kube`. A run that is resumed has its own.
    pub const STORED: [&str; 9] = [
        "nodes",
        "spread",
        "generator_nodes",
        "tolerate",
        "namespace",
        "image",
        "memory",
        "huge_pages",
        "patience",
    ];

    pub fn settings(self) -> Settings {
        let Self {
            nodes,
            spread,
            generator_nodes,
            tolerate,
            namespace,
            image,
            memory,
            huge_pages,
            patience,
            ..
        } = self;
        let nodes = nodes.unwrap_or_default();
        Settings { namespace, image, nodes, generator_nodes, tolerate, spread, memory, huge_pages, patience }
    }
}
