//! Stored text may come from anywhere, and is printed to terminals.

/// `text` with the characters that a terminal would obey spelled out, such as `\n` and `\u{1b}`.
pub fn printable(text: &str) -> String {
    spell(text, |character| character.escape_default().to_string())
}

/// The same document, with escapes for the characters that JSON allows but a terminal would obey.
pub fn printable_json(json: &str) -> String {
    spell(json, |character| match character {
        '\n' => character.into(),
        _ => format!("\\u{:04x}", u32::from(character)),
    })
}

fn spell(text: &str, spelling: impl Fn(char) -> String) -> String {
    let mut spelled = String::with_capacity(text.len());
    for character in text.chars() {
        let turns_direction = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if character.is_control() || turns_direction {
            spelled += &spelling(character);
        } else {
            spelled.push(character);
        }
    }
    spelled
}
