/// `text` with the characters that a terminal would obey spelled out, such as `\n` and `\u{1b}`.
pub fn printable(text: &str) -> String {
    let spell = |character: char| match character {
        _ if is_obeyed(character) => character.escape_default().to_string(),
        _ => character.to_string(),
    };
    text.chars().map(spell).collect()
}

/// Control characters, and those that turn the direction of text.
pub(crate) fn is_obeyed(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
