//! The instance, the device and its queue.

use std::ffi::CStr;
use std::ops::Deref;
use std::sync::Mutex;

use ash::ext::{debug_utils, external_memory_host, index_type_uint8, shader_atomic_float};
use ash::prelude::VkResult;
use ash::vk;

use crate::messages::Messages;
use crate::{Placement, extended_state, present};

#[derive(Clone, Copy, Default)]
pub struct Options {
    /// Load the Khronos validation layers, and fail on any message.
    pub validate: bool,
    /// Collect the driver's own messages, for [`Gpu::take_messages`].
    pub listens: bool,
    /// Enable `robustBufferAccess`. Every other supported feature is always enabled.
    pub robust: bool,
    /// Enable `VK_EXT_external_memory_host`, if it is offered.
    pub imports: bool,
    /// Enable this device extension too, if it is offered.
    pub extension: Option<&'static CStr>,
    /// Enable those of [`extended_state::EXTENSIONS`] that are offered.
    pub extended_state: bool,
    /// Give attachment usage to every optimally tiled image whose format allows it, as many programs do.
    pub attachable: bool,
    /// Enable the extensions of surfaces and swapchains.
    pub presents: bool,
}

/// The features that are enabled on the device.
#[derive(Default)]
pub struct Features {
    pub v10: vk::PhysicalDeviceFeatures,
    pub v11: vk::PhysicalDeviceVulkan11Features<'static>,
    pub v12: vk::PhysicalDeviceVulkan12Features<'static>,
    pub v13: vk::PhysicalDeviceVulkan13Features<'static>,
    pub atomic_float: vk::PhysicalDeviceShaderAtomicFloatFeaturesEXT<'static>,
    pub byte_indices: vk::PhysicalDeviceIndexTypeUint8FeaturesEXT<'static>,
    pub custom_borders: vk::PhysicalDeviceCustomBorderColorFeaturesEXT<'static>,
    pub lines: vk::PhysicalDeviceLineRasterizationFeaturesEXT<'static>,
    pub dynamic_state2: vk::PhysicalDeviceExtendedDynamicState2FeaturesEXT<'static>,
    pub dynamic_state3: vk::PhysicalDeviceExtendedDynamicState3FeaturesEXT<'static>,
    pub dynamic_vertices: vk::PhysicalDeviceVertexInputDynamicStateFeaturesEXT<'static>,
    pub colour_writes: vk::PhysicalDeviceColorWriteEnableFeaturesEXT<'static>,
    pub border_swizzles: vk::PhysicalDeviceBorderColorSwizzleFeaturesEXT<'static>,
    pub executables: vk::PhysicalDevicePipelineExecutablePropertiesFeaturesKHR<'static>,
    pub robustness2: vk::PhysicalDeviceRobustness2FeaturesEXT<'static>,
}

impl Features {
    fn chain(&mut self, version: u32, extensions: &[&CStr]) -> vk::PhysicalDeviceFeatures2<'_> {
        self.v11.p_next = std::ptr::null_mut();
        self.v12.p_next = std::ptr::null_mut();
        self.v13.p_next = std::ptr::null_mut();
        let head = vk::PhysicalDeviceFeatures2::default().features(self.v10);
        let older = head.push_next(&mut self.v11).push_next(&mut self.v12);
        let core = if version >= vk::API_VERSION_1_3 { older.push_next(&mut self.v13) } else { older };
        let mut chain = core;
        macro_rules! link {
            ($($field:ident: $extension:ident,)*) => {$(
                self.$field.p_next = std::ptr::null_mut();
                if extensions.contains(&vk::$extension) {
                    chain = chain.push_next(&mut self.$field);
                }
            )*};
        }
        link! {
            atomic_float: EXT_SHADER_ATOMIC_FLOAT_NAME,
            byte_indices: EXT_INDEX_TYPE_UINT8_NAME,
            custom_borders: EXT_CUSTOM_BORDER_COLOR_NAME,
            lines: EXT_LINE_RASTERIZATION_NAME,
            dynamic_state2: EXT_EXTENDED_DYNAMIC_STATE2_NAME,
            dynamic_state3: EXT_EXTENDED_DYNAMIC_STATE3_NAME,
            dynamic_vertices: EXT_VERTEX_INPUT_DYNAMIC_STATE_NAME,
            colour_writes: EXT_COLOR_WRITE_ENABLE_NAME,
            border_swizzles: EXT_BORDER_COLOR_SWIZZLE_NAME,
            executables: KHR_PIPELINE_EXECUTABLE_PROPERTIES_NAME,
            robustness2: EXT_ROBUSTNESS2_NAME,
        }
        chain
    }
}

/// The first physical device that the loader offers, which must support Vulkan 1.2, with one compute queue.
pub struct Gpu {
    pub device: ash::Device,
    pub properties: vk::PhysicalDeviceProperties,
    pub subgroup: vk::PhysicalDeviceSubgroupProperties<'static>,
    pub float_controls: vk::PhysicalDeviceFloatControlsProperties<'static>,
    pub features: Features,
    pub memory: vk::PhysicalDeviceMemoryProperties,
    pub timestamp_bits: u32,
    /// Blits, resolves, and clears of depth or stencil need such a queue.
    pub has_graphics_queue: bool,
    pub extensions: Vec<&'static CStr>,
    pub(crate) physical: vk::PhysicalDevice,
    pub(crate) attachable: bool,
    pub(crate) placement: Mutex<Placement>,
    pub(crate) family: u32,
    pub(crate) queue: Mutex<vk::Queue>,
    instance: Instance,
}

impl Gpu {
    pub fn new(options: Options) -> Self {
        Self::try_new(options).expect("cannot create a device")
    }

    /// The device must have `VK_KHR_cooperative_matrix`.
    pub fn cooperative_matrices(&self) -> Vec<vk::CooperativeMatrixPropertiesKHR<'_>> {
        let api = ash::khr::cooperative_matrix::Instance::new(&self.instance.loader, &self.instance.api);
        // SAFETY: this only queries a physical device of the live instance.
        let kinds = unsafe { api.get_physical_device_cooperative_matrix_properties(self.physical) };
        // A copy, which does not borrow from `api`.
        let copy = |kind: &vk::CooperativeMatrixPropertiesKHR| {
            let sized = vk::CooperativeMatrixPropertiesKHR::default()
                .m_size(kind.m_size)
                .n_size(kind.n_size)
                .k_size(kind.k_size);
            sized.a_type(kind.a_type).b_type(kind.b_type).c_type(kind.c_type).result_type(kind.result_type)
        };
        kinds.expect("vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR").iter().map(copy).collect()
    }

    /// With no device at all, this fails as the loader does, with `ERROR_INITIALIZATION_FAILED`.
    pub fn try_new(options: Options) -> VkResult<Self> {
        let instance = Instance::new(options)?;
        let api = &instance.api;
        // SAFETY: the instance is alive.
        let devices = unsafe { api.enumerate_physical_devices() }?;
        let physical = *devices.first().ok_or(vk::Result::ERROR_INITIALIZATION_FAILED)?;

        let mut subgroup = vk::PhysicalDeviceSubgroupProperties::default();
        let mut float_controls = vk::PhysicalDeviceFloatControlsProperties::default();
        let mut properties =
            vk::PhysicalDeviceProperties2::default().push_next(&mut subgroup).push_next(&mut float_controls);
        // SAFETY: these only query a physical device of the live instance.
        let (memory, families, offered) = unsafe {
            api.get_physical_device_properties2(physical, &mut properties);
            (
                api.get_physical_device_memory_properties(physical),
                api.get_physical_device_queue_family_properties(physical),
                api.enumerate_device_extension_properties(physical).expect("vkEnumerateDeviceExtensionProperties"),
            )
        };
        let properties = properties.properties;
        (subgroup.p_next, float_controls.p_next) = (std::ptr::null_mut(), std::ptr::null_mut());
        assert!(properties.api_version >= vk::API_VERSION_1_2, "the device does not support Vulkan 1.2");
        let family = families.iter().position(|family| family.queue_flags.contains(vk::QueueFlags::COMPUTE));
        let family = family.expect("the device has no compute queue") as u32;

        let mut extensions = vec![shader_atomic_float::NAME, index_type_uint8::NAME];
        extensions.extend(options.imports.then_some(external_memory_host::NAME));
        extensions.extend(options.extension);
        let swizzles_borders = options.extension == Some(vk::EXT_BORDER_COLOR_SWIZZLE_NAME);
        extensions.extend(swizzles_borders.then_some(vk::EXT_CUSTOM_BORDER_COLOR_NAME));
        extensions.extend(extended_state::EXTENSIONS.into_iter().filter(|_| options.extended_state));
        extensions.extend(present::DEVICE_EXTENSIONS.into_iter().filter(|_| options.presents));
        extensions.retain(|&name| offered.iter().any(|offer| offer.extension_name_as_c_str() == Ok(name)));
        let names: Vec<_> = extensions.iter().map(|name| name.as_ptr()).collect();

        let mut features = Features::default();
        let mut chain = features.chain(properties.api_version, &extensions);
        // SAFETY: the chain holds only structures that the device knows.
        unsafe { api.get_physical_device_features2(physical, &mut chain) };
        features.v10 = chain.features.robust_buffer_access(options.robust);

        let queues = [vk::DeviceQueueCreateInfo::default().queue_family_index(family).queue_priorities(&[1.0])];
        let mut chain = features.chain(properties.api_version, &extensions);
        let info = vk::DeviceCreateInfo::default().queue_create_infos(&queues).enabled_extension_names(&names);
        // SAFETY: this asks only for what the device reported.
        let device = unsafe { api.create_device(physical, &info.push_next(&mut chain), None) }?;
        // SAFETY: the device was created with this queue.
        let queue = Mutex::new(unsafe { device.get_device_queue(family, 0) });
        let (timestamp_bits, placement) = (families[family as usize].timestamp_valid_bits, Mutex::default());
        Ok(Self {
            device,
            properties,
            subgroup,
            float_controls,
            features,
            memory,
            timestamp_bits,
            has_graphics_queue: families[family as usize].queue_flags.contains(vk::QueueFlags::GRAPHICS),
            extensions,
            physical,
            attachable: options.attachable,
            placement,
            family,
            queue,
            instance,
        })
    }

    /// The newest environment whose shaders the device takes, as Khronos's tools name it.
    pub fn shader_environment(&self) -> &'static str {
        if self.properties.api_version >= vk::API_VERSION_1_3 { "vulkan1.3" } else { "vulkan1.2" }
    }

    /// Scoria's Gen9 device has a graphics queue, but none of the features of drawing.
    pub fn draws(&self) -> bool {
        self.has_graphics_queue && self.features.v10.full_draw_index_uint32 == vk::TRUE
    }

    pub fn name(&self) -> String {
        self.properties.device_name_as_c_str().expect("an unterminated device name").to_string_lossy().into_owned()
    }

    pub fn format_properties(&self, format: vk::Format) -> vk::FormatProperties {
        // SAFETY: this only queries a physical device of the live instance.
        unsafe { self.api().get_physical_device_format_properties(self.physical, format) }
    }

    /// The limits on images of this format, type, tiling, usage and flags, if the device supports any.
    pub fn image_limits(&self, info: vk::ImageCreateInfo<'_>) -> VkResult<vk::ImageFormatProperties> {
        let vk::ImageCreateInfo { format, image_type, tiling, usage, flags, .. } = info;
        // SAFETY: this only queries a physical device of the live instance.
        unsafe {
            self.api().get_physical_device_image_format_properties(
                self.physical,
                format,
                image_type,
                tiling,
                usage,
                flags,
            )
        }
    }

    pub(crate) fn api(&self) -> &ash::Instance {
        &self.instance.api
    }

    pub(crate) fn loader(&self) -> &ash::Entry {
        &self.instance.loader
    }

    /// Takes the validation messages so far, for a test that expects some.
    pub fn take_messages(&self) -> Vec<String> {
        self.instance.messages.take()
    }

    pub(crate) fn own<T: Copy>(&self, handle: T, destroy: Destroy<T>) -> Owned<'_, T> {
        Owned { gpu: self, handle, destroy }
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            // SAFETY: every child object borrowed `self`, so none is in use any more.
            unsafe { self.device.destroy_device(None) };
        }
    }
}

struct Instance {
    api: ash::Instance,
    messenger: Option<(debug_utils::Instance, vk::DebugUtilsMessengerEXT)>,
    messages: Box<Messages>,
    loader: ash::Entry,
}

impl Instance {
    fn new(Options { validate, listens, presents, .. }: Options) -> VkResult<Self> {
        // SAFETY: the system's Vulkan loader is safe to load, and is kept loaded as long as the instance.
        let loader = unsafe { ash::Entry::load() }.expect("cannot load libvulkan.so.1");
        let messages = Box::<Messages>::default();
        let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_3);
        let extensions = present::INSTANCE_EXTENSIONS.into_iter().filter(|_| presents);
        let extensions: Vec<_> =
            extensions.chain((validate || listens).then_some(debug_utils::NAME)).map(CStr::as_ptr).collect();
        let layers = [c"VK_LAYER_KHRONOS_validation".as_ptr()];
        let mut info =
            vk::InstanceCreateInfo::default().application_info(&application).enabled_extension_names(&extensions);
        if validate {
            info = info.enabled_layer_names(&layers);
        }
        // SAFETY: everything that `info` points to is alive.
        let api = unsafe { loader.create_instance(&info, None) }?;
        let messenger = (validate || listens).then(|| {
            let debug = debug_utils::Instance::new(&loader, &api);
            // SAFETY: the extension is enabled, and the boxed messages outlive the messenger.
            let messenger = unsafe { debug.create_debug_utils_messenger(&messages.messenger_info(listens), None) };
            (debug, messenger.expect("vkCreateDebugUtilsMessengerEXT"))
        });
        Ok(Self { api, messenger, messages, loader })
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return eprintln!("{}", self.messages.take().join("\n"));
        }
        // SAFETY: the device is destroyed before its fields are dropped, so these are the last objects.
        unsafe {
            if let Some((debug, messenger)) = &self.messenger {
                debug.destroy_debug_utils_messenger(*messenger, None);
            }
            self.api.destroy_instance(None);
        }
        let messages = self.messages.take().join("\n");
        assert!(messages.is_empty(), "validation messages:\n{messages}");
    }
}

type Destroy<T> = unsafe fn(&ash::Device, T, Option<&vk::AllocationCallbacks<'_>>);

/// A Vulkan handle that is destroyed when dropped.
pub struct Owned<'g, T: Copy> {
    pub(crate) gpu: &'g Gpu,
    handle: T,
    destroy: Destroy<T>,
}

impl<T: Copy> Deref for Owned<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.handle
    }
}

impl<T: Copy> Drop for Owned<'_, T> {
    fn drop(&mut self) {
        // A failed test may have work in flight: leak rather than turn its report into a crash.
        if !std::thread::panicking() {
            // SAFETY: `destroy` matches the handle's type, and this is the handle's only owner.
            unsafe { (self.destroy)(&self.gpu.device, self.handle, None) };
        }
    }
}
