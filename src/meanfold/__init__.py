from meanfold.errors import LeakageWarning as LeakageWarning
