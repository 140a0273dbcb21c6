//! Deals the ports' queues out to workers.

use std::sync::{Arc, Mutex};

use penstock_ports::{DeviceSpec, Port, PortError};
use penstock_runtime::{BATCH, BUFFER_LEN, Batch, Buffers, Clock, Context, Pool};
use penstock_traffic::{FileTime, Sizes, Timeline, open_devices};

use super::{
    Engine,
    crew::Crew,
    receiver::{Receiver, Tags},
    sender::Sender,
    worker::{Queue, Worker},
};
use crate::{MOST_PORTS, Station};

/// The threads of an engine.
#[derive(Clone, Debug, Default)]
pub struct Workers {
    /// There is one on each. With none, there is one that may run anywhere.
    pub cpus: Vec<usize>,
    /// Otherwise the caller's thread is the first worker, and works only during [`Engine::run`].
    pub in_background: bool,
}

impl Engine {
    /// Opens the named `devices`. If the caller's thread works alone on nothing but files, no real
    /// time need pass, and the same streams always write the same bytes.
    pub fn open(devices: &[(&str, &DeviceSpec)], workers: &Workers) -> Result<Self, PortError> {
        let (queues, threads) =
            (devices.iter().map(|(_, spec)| spec.queues()).sum::<usize>(), workers.cpus.len());
        if devices.len() > MOST_PORTS {
            return Err(PortError::BadInput(format!("there can be at most {MOST_PORTS} ports")));
        } else if threads > queues.max(1) {
            let message = format!("{threads} workers need as many queues, and the ports have {queues}");
            return Err(PortError::BadInput(format!("{message}; give the devices more with queues=")));
        }
        // A batch waits at each queue, and each worker has one in hand.
        let batch = BATCH * Sizes::MOST.div_ceil(BUFFER_LEN);
        let (opened, pool) =
            open_devices(devices, queues * batch + threads.max(1) * (batch + Buffers::MOST_CACHED))?;
        let (ports, keepers) = opened.into_iter().map(|device| (device.queues, device.keeper)).unzip();
        let is_simulated =
            devices.iter().all(|(_, spec)| spec.is_file()) && !workers.in_background && threads < 2;
        let timeline: Box<dyn Timeline> =
            if is_simulated { Box::new(FileTime::default()) } else { Box::new(Clock::system()) };
        let mut engine = Self::new(ports, &pool, timeline, workers)?;
        engine.keepers = keepers;
        engine.can_receive = devices.iter().map(|(_, spec)| spec.can_receive()).collect();
        engine.next_tag = if is_simulated { 0 } else { fastrand::u16(..) };
        Ok(engine)
    }

    /// An engine on `ports`, each of one queue or more. Workers after the first go by the system's clock.
    pub fn new(
        ports: Vec<Vec<Box<dyn Port>>>,
        pool: &Arc<Pool>,
        timeline: Box<dyn Timeline>,
        workers: &Workers,
    ) -> Result<Self, PortError> {
        let (failure, mut timeline) = (Arc::new(Mutex::new(None)), Some(timeline));
        let worker = |_| Worker {
            queues: Vec::new(),
            context: Context::new(pool.buffers(0)),
            timeline: timeline.take().unwrap_or_else(|| Box::new(Clock::system())),
            tags: Tags::new(),
            failure: Arc::clone(&failure),
            batch: Batch::with_capacity(BATCH),
        };
        let mut all: Vec<_> = (0..workers.cpus.len().max(1)).map(worker).collect();
        let stations: Vec<_> = ports.iter().map(|_| Arc::new(Mutex::new(Station::default()))).collect();
        let (threads, mut number) = (all.len(), 0);
        for (port, queues) in ports.into_iter().enumerate() {
            for (index, device) in queues.into_iter().enumerate() {
                let (sender, receiver) =
                    (Sender::new(port), Receiver::new(port, Arc::clone(&stations[port])));
                all[number % threads].queues.push(Queue {
                    port,
                    index,
                    number,
                    device,
                    sender,
                    receiver,
                    capture: None,
                });
                number += 1;
            }
        }
        let mut crew = Crew::new(all.into_iter());
        for worker in (0..threads).rev() {
            let cpu = workers.cpus.get(worker).copied();
            let started = match cpu {
                _ if worker > 0 || workers.in_background => crew.spawn(worker, cpu),
                Some(cpu) => penstock_host::confine_thread(&[cpu].into_iter().collect()),
                None => Ok(()),
            };
            started.map_err(|error| PortError::Failed(format!("cannot start worker {worker}: {error}")))?;
        }
        let can_receive = vec![true; stations.len()];
        Ok(Self { crew, keepers: Vec::new(), stations, can_receive, queues: number, next_tag: 0, failure })
    }
}
