use std::sync::Arc;

use super::track::Track;
use crate::{
    Content, Pace, Stream, Timing,
    pace::{NEVER, Pacer, nanos},
};

/// A stream's frames on one queue.
pub(super) struct Lane {
    pub track: Arc<Track>,
    pub content: Content,
    pub pace: Pace,
    pub pacer: Pacer,
    pub paused_at: Option<u64>,
    /// The frames built after its end, which may be one batch.
    pub overtime: usize,
    /// Counts it among the engine's active lanes.
    _token: Arc<()>,
}

impl Lane {
    pub fn new(stream: &Stream, track: Arc<Track>, now: u64, token: Arc<()>) -> Self {
        let (content, pace) = (stream.content.clone(), stream.pace);
        let mut pacer = Pacer::new(&pace, &content, track.first as usize, track.stride as usize);
        pacer.start = now.saturating_add(nanos(pace.delay));
        Self { track, content, pace, pacer, paused_at: None, overtime: 0, _token: token }
    }

    /// Its schedule stands still while it is paused.
    pub fn set_paused(&mut self, is_paused: bool, now: u64) {
        if is_paused {
            self.paused_at.get_or_insert(now);
        } else if let Some(paused_at) = self.paused_at.take() {
            self.pacer.start = self.pacer.start.saturating_add(now.saturating_sub(paused_at));
        }
    }

    pub fn next_due(&self) -> u64 {
        if self.paused_at.is_some() { NEVER } else { self.pacer.next_due() }
    }

    pub fn end(&self) -> u64 {
        let duration = self.pace.duration.filter(|_| self.paused_at.is_none());
        duration.map_or(NEVER, |duration| self.pacer.start.saturating_add(nanos(duration)))
    }

    pub fn is_flood(&self) -> bool {
        self.pace.timing == Timing::Flood
    }
}
