use super::{
    Method, Suite,
    field::Field,
    goals,
    values::{list, quoted, quoted_time},
};

type Entries = Vec<(&'static str, String)>;

impl Suite {
    /// A file that reads back as this suite from any folder, whatever a later release's defaults.
    pub fn to_toml(&self) -> String {
        let mut text = lines(vec![
            ("version", "1".into()),
            ("name", quoted(&self.name)),
            ("drain", quoted_time(self.drain)),
            ("pause", quoted_time(self.pause)),
            ("oversubscribe", self.oversubscribe.to_string()),
        ]);
        let mut add = |heading: &str, entries| text += &format!("\n[{heading}]\n{}", lines(entries));
        for test in &self.tests {
            let lists = test.lists().into_iter().map(|(key, items)| (key, list(items)));
            add("[tests]", lists.chain(test.line_rate.map(|rate| ("line_rate", quoted(rate)))).collect());
        }
        let mut settings = self.methods.clone();
        for method in Method::ALL {
            add(&format!("method.{method}"), entries(settings.fields(method)));
            for (name, goal) in settings.goals.iter_mut().filter(|_| method == Method::Mlr) {
                add(
                    "[method.mlr.goals]",
                    [vec![("name", quoted(name))], entries(goals::fields(goal))].concat(),
                );
            }
        }
        for (name, device) in &self.devices {
            add(&format!("device.{}", quoted(name)), device.entries());
        }
        for (name, topology) in &self.topologies {
            let name = quoted(name);
            add(&format!("topology.{name}.generator"), topology.generator.entries());
            topology
                .devices
                .iter()
                .for_each(|node| add(&format!("[topology.{name}.devices]"), node.entries()));
        }
        text
    }
}

fn entries(fields: Vec<(&'static str, Field)>) -> Entries {
    fields.iter().filter_map(|(key, field)| Some((*key, field.to_toml()?))).collect()
}

fn lines(entries: Entries) -> String {
    entries.iter().map(|(key, value)| format!("{key} = {value}\n")).collect()
}
