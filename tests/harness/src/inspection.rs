//! Naming a pipeline, and asking what it was compiled to.

use std::collections::BTreeMap;
use std::ffi::CStr;

use ash::ext::debug_utils;
use ash::khr::pipeline_executable_properties;
use ash::vk;

use crate::{Gpu, Pipeline};

impl Gpu {
    /// The instance must listen or validate.
    pub fn set_name(&self, pipeline: &Pipeline<'_>, name: &CStr) {
        let info = vk::DebugUtilsObjectNameInfoEXT::default().object_handle(*pipeline.handle).object_name(name);
        // SAFETY: the extension is enabled, and the pipeline is alive.
        unsafe { debug_utils::Device::new(self.api(), &self.device).set_debug_utils_object_name(&info) }.unwrap();
    }

    /// The statistics and the texts of a pipeline's only executable, by name. Its flags must have asked for them.
    pub fn inspect(&self, pipeline: &Pipeline<'_>) -> (BTreeMap<String, u64>, BTreeMap<String, String>) {
        let api = pipeline_executable_properties::Device::new(self.api(), &self.device);
        let info = vk::PipelineExecutableInfoKHR::default().pipeline(*pipeline.handle);
        let string = |text: Result<&CStr, _>| text.map(|text| text.to_string_lossy().into_owned()).unwrap();
        // SAFETY: the extension is enabled, the pipeline is alive, and each text has the room that it asked for.
        unsafe {
            let executables =
                api.get_pipeline_executable_properties(&vk::PipelineInfoKHR::default().pipeline(info.pipeline));
            assert_eq!(executables.unwrap().len(), 1);
            let statistics = api.get_pipeline_executable_statistics(&info).unwrap();
            let mut texts = api.get_pipeline_executable_internal_representations(&info).unwrap();
            let mut rooms = Vec::from_iter(texts.iter().map(|text| vec![1u8; text.data_size]));
            texts.iter_mut().zip(&mut rooms).for_each(|(text, room)| text.p_data = room.as_mut_ptr().cast());
            let fill = api.fp().get_pipeline_executable_internal_representations_khr;
            fill(self.device.handle(), &info, &mut (texts.len() as u32), texts.as_mut_ptr()).result().unwrap();
            let contents = rooms.iter().map(|room| string(CStr::from_bytes_until_nul(room)));
            (
                statistics.iter().map(|statistic| (string(statistic.name_as_c_str()), statistic.value.u64)).collect(),
                texts.iter().map(|text| string(text.name_as_c_str())).zip(contents).collect(),
            )
        }
    }
}
