#pragma once

#include <map>

#include "api/growing_files.h"
#include "api/picture_list.h"
#include "base/file_transaction.h"
#include "octavo/run.h"
#include "tasks/predictor.h"

namespace octavo::api {

/// The folder that `run` fills with an answer for each picture. The files that all pictures share wait for
/// the transaction's commit. Those of one picture are too many for that, and appear as they are made.
class AnswerFiles {
 public:
  /// Refuses now to write over any file that the command reads.
  AnswerFiles(const RunOptions& options, const PictureList& pictures, const tasks::Predictor& predictor,
              std::span<const Port> outputs, const FileTransaction& transaction);

  /// A picture's lines in the lists that all share.
  struct Entries {
    std::string picture;
    std::vector<std::string> detections;
  };

  /// On any thread: writes the picture's own files.
  Entries write_own(int64_t index, const Prediction& answer) const;
  /// In the pictures' order.
  void append(int64_t index, const Prediction& answer, const Entries& entries);
  /// Returns the files, and the folders of files, that were written.
  std::vector<std::string> commit();

 private:
  bool format_is(std::initializer_list<std::string_view> formats) const;
  std::string path_of(const std::string& name) const;
  /// Where a picture's file goes, without its extension. Makes the folders on the way.
  std::string place_in(const std::string& subfolder, int64_t index) const;
  void check_subfolder(const std::string& subfolder, std::initializer_list<const char*> extensions,
                       const FileTransaction& transaction) const;
  /// Opens the shared files, which depend on the task.
  void begin(const Prediction& first);

  const RunOptions& options_;
  const PictureList& pictures_;
  const tasks::Predictor& predictor_;
  data::ObjectLabels labels_;
  /// By the output's name.
  std::map<std::string, std::string> file_names_;
  std::map<std::string, MatrixFile> matrices_;
  JsonListFile picture_list_;
  std::optional<JsonListFile> detection_list_;
  std::vector<std::string> written_;
};

}  // namespace octavo::api
