//! `[patches.NAME]`.

use penstock_dataplane::PatchSettings;

use super::{Mistake, Ports, Value};

pub fn read<'a>(patch: Value<'a>, ports: &mut Ports<'a>) -> Result<PatchSettings, Mistake> {
    patch.allow_keys(&["ports"])?;
    let list = patch.require("ports", "[\"a\", \"b\"]")?;
    let mut claim = |name| ports.claim(name, "patch", patch.key);
    let ports = match list.list()?[..] {
        [only] => [claim(only)?; 2],
        [first, second] if first.text("lan")? == second.text("lan")? => [claim(first)?; 2],
        [first, second] => [claim(first)?, claim(second)?],
        ref names => {
            let message = format!("patch `{}` has {} ports", patch.key, names.len());
            return Err(list.mistake(message, "name two, or one to reflect its packets; a bridge joins more"));
        }
    };
    Ok(PatchSettings { name: patch.key.into(), ports })
}
