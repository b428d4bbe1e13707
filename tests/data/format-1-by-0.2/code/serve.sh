echo attempt $GANGRUN_ATTEMPT; [ $GANGRUN_ATTEMPT = 1 ] || exit 9; exec sleep 60
