"""What a case has the gateway answer itself: its steps, and an own agent's fake tools."""
