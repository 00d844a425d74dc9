//! Contexts, their parameters, and what resets have done to them.

use std::mem::offset_of;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use super::address_space::{ADDRESS_SPACE, SharedSpace};
use super::information::ENGINE_CLASSES;
use super::uapi::*;
use super::{Device, State};
use crate::gpu::Image;

const GTT_SIZE: u64 = 0x3;
const NO_ERROR_CAPTURE: u64 = 0x4;
const BANNABLE: u64 = 0x5;
const PRIORITY: u64 = 0x6;
const SSEU: u64 = 0x7;
const RECOVERABLE: u64 = 0x8;
const VM: u64 = 0x9;
const ENGINES: u64 = 0xa;
const PERSISTENCE: u64 = 0xb;

const RENDER: u16 = 0;
const NO_ENGINE: [u16; 2] = [u16::MAX; 2];

#[derive(Default)]
pub struct Context {
    pub space: SharedSpace,
    pub standing: Arc<Standing>,
    pub timelines: FxHashMap<usize, Timeline>,
    /// The class and instance of each engine, if the program chose them.
    engines: Option<Vec<[u16; 2]>>,
    /// The first use fixes the engines and the address space.
    used: bool,
    dies_on_close: bool,
    no_error_capture: bool,
    priority: i64,
}

/// What the GPU's thread shares of a context.
#[derive(Default)]
pub struct Standing {
    pub banned: AtomicBool,
    unrecoverable: AtomicBool,
    hangs: AtomicU32,
}

/// One engine of one context. Its requests run in order.
#[derive(Default)]
pub struct Timeline {
    pub image: Arc<Mutex<Image>>,
    pub last_request: Option<u64>,
}

impl Standing {
    /// A context that asked to be recovered is banned only for its third hang.
    pub fn blame(&self) {
        if self.hangs.fetch_add(1, Relaxed) >= 2 || self.unrecoverable.load(Relaxed) {
            self.banned.store(true, Relaxed);
        }
    }
}

impl Context {
    /// Whether an execbuffer's engine index names the render engine.
    pub fn renders_on(&self, index: usize) -> Result<bool> {
        match &self.engines {
            Some(engines) => Ok(engines.get(index).filter(|&&engine| engine != NO_ENGINE).ok_or(EINVAL)?[0] == RENDER),
            None => require(index <= ENGINE_CLASSES.into(), EINVAL).map(|()| index <= 1),
        }
    }

    /// Without chosen engines, the default ring and the render ring are one.
    pub fn timeline(&mut self, index: usize) -> &mut Timeline {
        self.timelines.entry(if self.engines.is_some() { index } else { 0 }).or_default()
    }
}

impl State {
    fn unused_context(&mut self, id: u32) -> Result<&mut Context> {
        if id == 0 { Ok(&mut self.default_context) } else { self.contexts.get(id) }
    }

    pub fn context(&mut self, id: u32) -> Result<&mut Context> {
        let context = self.unused_context(id)?;
        context.used = true;
        Ok(context)
    }
}

fn read_engines(caller: Caller, request: &ContextParameter) -> Result<Vec<[u16; 2]>> {
    let bytes = request.size.checked_sub(8).filter(|bytes| bytes % 4 == 0 && bytes / 4 <= 64).ok_or(EINVAL)?;
    // The extensions balance load between video engines.
    require(caller.read::<u64>(request.value)? == 0, ENODEV)?;
    let engines: Vec<[u16; 2]> = caller.read_array(request.value + 8, (bytes / 4).into())?;
    let exists = |&engine: &[u16; 2]| engine == NO_ENGINE || (engine[0] < ENGINE_CLASSES && engine[1] == 0);
    require(engines.iter().all(exists), ENOENT)?;
    Ok(engines)
}

impl Device {
    pub fn create_context(&self, caller: Caller, create: &mut ContextCreate) -> Result {
        const USE_EXTENSIONS: u32 = 1;
        require(create.flags < 4, EINVAL)?;
        let links = caller.extensions(if create.flags & USE_EXTENSIONS == 0 { 0 } else { create.extensions })?;
        let mut state = self.state();
        let id = state.contexts.insert(Context::default());
        let applied = links.into_iter().try_for_each(|(address, name)| {
            let request: ContextParameter = caller.read(address + size_of::<Extension>() as u64)?;
            require(name == 0 && request.id == 0, EINVAL)?;
            self.apply(&mut state, caller, &ContextParameter { id, ..request })
        });
        applied.map(|()| create.id = id).inspect_err(|_| _ = state.contexts.remove(id))
    }

    pub fn destroy_context(&self, destroy: &mut Handle) -> Result {
        require(destroy.value == 0, EINVAL)?;
        let context = self.state().contexts.remove(destroy.handle)?;
        if context.dies_on_close {
            context.standing.banned.store(true, Relaxed);
            self.doorbell.notify_all();
        }
        Ok(())
    }

    pub fn set_context_parameter(&self, caller: Caller, request: &mut ContextParameter) -> Result {
        self.apply(&mut self.state(), caller, request)
    }

    fn apply(&self, state: &mut State, caller: Caller, request: &ContextParameter) -> Result {
        let space = state.spaces.get(request.value as u32).cloned();
        let context = state.unused_context(request.id)?;
        let changeable = !context.used && request.id != 0;
        require(request.size == 0 || matches!(request.parameter, SSEU | ENGINES), EINVAL)?;
        let on = request.value != 0;
        match request.parameter {
            NO_ERROR_CAPTURE => context.no_error_capture = on,
            BANNABLE => require(on, EPERM)?,
            PRIORITY => {
                require((-1023..=1023).contains(&(request.value as i64)), EINVAL)?;
                require(request.value as i64 <= 0, EPERM)?;
                context.priority = request.value as i64;
            }
            // Only Gen11 can switch subslices off, which changes nothing that the model shows.
            SSEU => require(self.config.part.facts().generation == 11, ENODEV)?,
            RECOVERABLE => context.standing.unrecoverable.store(!on, Relaxed),
            VM if changeable => context.space = space?,
            ENGINES if changeable && context.engines.is_none() => {
                context.engines = Some(read_engines(caller, request)?)
            }
            PERSISTENCE => context.dies_on_close = !on,
            _ => return Err(EINVAL),
        }
        Ok(())
    }

    pub fn get_context_parameter(&self, caller: Caller, request: &mut ContextParameter) -> Result {
        let mut state = self.state();
        let context = state.context(request.id)?;
        request.value = match request.parameter {
            GTT_SIZE => ADDRESS_SPACE,
            NO_ERROR_CAPTURE => context.no_error_capture.into(),
            BANNABLE => 1,
            PRIORITY => context.priority as u64,
            SSEU => return self.describe_units(caller, request),
            RECOVERABLE => (!context.standing.unrecoverable.load(Relaxed)).into(),
            VM => {
                let space = context.space.clone();
                state.spaces.insert(space).into()
            }
            PERSISTENCE => (!context.dies_on_close).into(),
            _ => return Err(EINVAL),
        };
        request.size = 0;
        Ok(())
    }

    fn describe_units(&self, caller: Caller, request: &mut ContextParameter) -> Result {
        if request.size != 0 {
            require(request.size as usize >= size_of::<Sseu>(), EINVAL)?;
            require(caller.read::<u32>(request.value + offset_of!(Sseu, reserved) as u64)? == 0, EINVAL)?;
            let facts = self.config.part.facts();
            let (subslices, units) = ((1 << facts.subslices) - 1, [facts.units_per_subslice as u16; 2]);
            caller.write(request.value, &Sseu { slices: 1, subslices, units, ..caller.read(request.value)? })?;
        }
        request.size = size_of::<Sseu>() as u32;
        Ok(())
    }

    pub fn reset_statistics(&self, statistics: &mut ResetStats) -> Result {
        require(statistics.flags == 0 && statistics.padding == 0, EINVAL)?;
        statistics.active = self.state().context(statistics.id)?.standing.hangs.load(Relaxed);
        // Only administrators learn the number of resets, and a reset of one engine harms no innocent context.
        (statistics.resets, statistics.pending) = (0, 0);
        Ok(())
    }

    pub fn create_space(&self, control: &mut VmControl) -> Result {
        require(control.flags == 0 && control.extensions == 0, EINVAL)?;
        control.id = self.state().spaces.insert(SharedSpace::default());
        Ok(())
    }

    pub fn destroy_space(&self, control: &mut VmControl) -> Result {
        require(control.flags == 0 && control.extensions == 0, EINVAL)?;
        self.state().spaces.remove(control.id).map(drop)
    }
}
